// The second kernel in every textbook: a workgroup shares square tiles of both operands, and each thread
// sums one entry. If COMPENSATED, by Kahan's method, with the correction kept in a plane of its own.
// include product.wgsl
// include operands.wgsl
// include result.wgsl

var<workgroup> a_tile: array<array<Word, EDGE>, EDGE>;
var<workgroup> b_tile: array<array<Word, EDGE>, EDGE>;

fn add_term(sum: Compensated, x: Word, y: Word) -> Compensated {
    if COMPENSATED != 0u {
        return add_compensated(sum, multiply_add_carefully(Words(x), Words(y), Sums()).x);
    }
    return Compensated(bitcast<Sum>(x) * bitcast<Sum>(y) + sum.value, Sum());
}

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let group = group_of(invocation);
    let task = tile_task(group, EDGE, EDGE);
    if is_idle(group, task, EDGE) {
        return;
    }
    let y = invocation.thread / EDGE;
    let x = invocation.thread % EDGE;
    let row = task.row + y;
    let column = task.column + x;
    // A thread outside the matrix must not return: the others need its loads, and it must reach the barriers.
    let inside = row < parameters.m && column < parameters.n;
    let a_start = start_of(parameters.a, task.position);
    let b_start = start_of(parameters.b, task.position);
    let value_index = index_in(parameters.c, result_start(task, 2u * task.part), row, column);
    let correction_index = value_index + parameters.c.plane * COMPONENTS;

    var sum = Compensated();
    if COMPENSATED != 0u && inside && parameters.accumulate != 0u {
        sum = Compensated(c[value_index], c[correction_index]);
    }
    for (var k = task.k_begin; k < task.k_end; k += EDGE) {
        var words = vec2<Word>();
        if row < parameters.m && k + x < task.k_end {
            words.x = load_a(a_start, row, k + x);
        }
        if column < parameters.n && k + y < task.k_end {
            words.y = load_b(b_start, k + y, column);
        }
        a_tile[y][x] = words.x;
        b_tile[y][x] = words.y;
        workgroupBarrier();
        for (var i = 0u; i < EDGE; i++) {
            sum = add_term(sum, a_tile[y][i], b_tile[i][x]);
        }
        workgroupBarrier();
    }

    if COMPENSATED == 0u {
        store(result_start(task, task.part), row, column, sum.value);
    } else if inside {
        c[value_index] = sum.value;
        c[correction_index] = sum.correction;
    }
}
