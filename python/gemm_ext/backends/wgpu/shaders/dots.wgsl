// Products that memory bounds, read where they lie: LANES threads share each entry of the result. One lane
// serves a stack of small matrices, some a matrix times a vector, and a whole workgroup a long dot product.
// include product.wgsl
// include operands.wgsl
// include result.wgsl

const ENTRIES = THREADS / LANES;
// Neighbouring threads read neighbouring memory: along k, or across the entries.
const LANE_STRIDE = ALONG_K + (1u - ALONG_K) * ENTRIES;

var<workgroup> lane_sums: array<Sum, THREADS>;

fn sum_lane(task: Task, lane: u32) -> Sum {
    let a_start = start_of(parameters.a, task.position);
    let b_start = start_of(parameters.b, task.position);
    var sums = Sums();
    var k = task.k_begin + lane;
    for (; k + 3u * LANES < task.k_end; k += 4u * LANES) {
        var x: Words;
        var y: Words;
        for (var i = 0u; i < 4u; i++) { // unroll
            x[i] = load_a(a_start, task.row, k + i * LANES);
            y[i] = load_b(b_start, k + i * LANES, task.column);
        }
        sums = multiply_add_carefully(x, y, sums);
    }
    for (; k < task.k_end; k += LANES) {
        let x = Words(load_a(a_start, task.row, k));
        sums.x = multiply_add_carefully(x, Words(load_b(b_start, k, task.column)), sums).x;
    }
    return (sums.x + sums.y) + (sums.z + sums.w);
}

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let group = group_of(invocation);
    if group >= parameters.groups {
        return;
    }
    let thread = invocation.thread;
    let lane = thread / LANE_STRIDE % LANES;
    let groups_per_part = parameters.groups / parameters.parts;
    let entry = group % groups_per_part * ENTRIES + select(thread % ENTRIES, thread / LANES, ALONG_K != 0u);
    // Threads past the end repeat the last entry, since they must reach the barriers.
    let task = entry_task(min(entry, entry_count() - 1u), group / groups_per_part);

    var sum = sum_lane(task, lane);
    for (var half = LANES / 2u; half > 0u; half /= 2u) {
        if lane >= half && lane < 2u * half {
            lane_sums[thread] = sum;
        }
        workgroupBarrier();
        if lane < half {
            sum += lane_sums[thread + half * LANE_STRIDE];
        }
    }
    if lane == 0u && entry < entry_count() {
        store(result_start(task, task.part), task.row, task.column, sum);
    }
}
