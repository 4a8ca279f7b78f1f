// Products that memory bounds, read where they lie. A team of threads shares k for a block of ROWS x COLUMNS
// entries: one for a matrix times a vector, 4 x 4 for a thin product. For a stack of small matrices, a team
// is one thread. A block's rows, and its columns, lie far apart, so that neighbouring teams' lie together.
// include product.wgsl
// include operands.wgsl
// include result.wgsl
// include lanes.wgsl

var<private> sums: array<Sums, ROWS>;
var<private> smallest: Word; // the least `magnitude_rank` of the words read so far

fn block_counts() -> vec2u {
    return vec2u(ceil_div(parameters.m, ROWS), ceil_div(parameters.n, COLUMNS));
}

// Lines beyond the edge repeat the last one; their sums are never stored.
fn add_terms(task: Task, k: u32, careful: bool) {
    let apart = block_counts();
    var y = Words();
    for (var j = 0u; j < COLUMNS; j++) { // unroll
        let column = min(task.column + j * apart.y, parameters.n - 1u);
        y[j] = load_b(start_of(parameters.b, task.position), k, column);
        smallest = min(smallest, magnitude_rank(Words(y[j])).x);
    }
    for (var i = 0u; i < ROWS; i++) { // unroll
        let row = min(task.row + i * apart.x, parameters.m - 1u);
        let x = Words(load_a(start_of(parameters.a, task.position), row, k));
        smallest = min(smallest, magnitude_rank(x).x);
        if careful {
            sums[i] = multiply_add_carefully(x, y, sums[i]);
        } else {
            sums[i] = multiply_add(x, y, sums[i]);
        }
    }
}

fn sum_lane(task: Task, lane: u32) {
    var k = task.k_begin + lane;
    smallest = ~Word();
    for (; k + (UNROLL - 1u) * LANES < task.k_end; k += UNROLL * LANES) {
        for (var i = 0u; i < UNROLL; i++) { // unroll
            add_terms(task, k + i * LANES, false);
        }
    }
    // Care costs more than the loads do, so it is spent only on a second try, and on the last few terms.
    if KIND == FLOAT && smallest < subnormal_ranks() {
        sums = array<Sums, ROWS>();
        k = task.k_begin + lane;
    }
    for (; k < task.k_end; k += LANES) {
        add_terms(task, k, true);
    }
}

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    if group_of(invocation) >= parameters.groups {
        return;
    }
    let blocks = block_counts();
    let teams = parameters.parts * parameters.count * blocks.x * blocks.y;
    // Teams past the end repeat the last one's work, since they must reach the barriers.
    let team = min(team_of(invocation), teams - 1u);
    let matrix = team / (blocks.x * blocks.y);
    let part = matrix / parameters.count;
    let task = task_at(matrix % parameters.count, team / blocks.y % blocks.x, team % blocks.y, part);
    let lane = lane_of(invocation.thread);

    sum_lane(task, lane);
    let start = result_start(task, task.part);
    for (var i = 0u; i < ROWS; i++) { // unroll
        let totals = add_lanes(sums[i], invocation.thread);
        if lane == 0u && team_of(invocation) < teams {
            for (var j = 0u; j < COLUMNS; j++) { // unroll
                store(start, task.row + i * blocks.x, task.column + j * blocks.y, totals[j]);
            }
        }
    }
}
