// The first kernel in every textbook: each thread reads a row and a column from global memory.
// include product.wgsl
// include operands.wgsl
// include result.wgsl

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let group = group_of(invocation);
    let task = tile_task(group, EDGE, EDGE);
    let row = task.row + invocation.thread / EDGE;
    let column = task.column + invocation.thread % EDGE;
    if is_idle(group, task, EDGE) || row >= parameters.m || column >= parameters.n {
        return;
    }
    let a_start = start_of(parameters.a, task.position);
    let b_start = start_of(parameters.b, task.position);
    var sum = Sum();
    for (var k = task.k_begin; k < task.k_end; k++) {
        sum += bitcast<Sum>(load_a(a_start, row, k)) * bitcast<Sum>(load_b(b_start, k, column));
    }
    store(result_start(task, task.part), row, column, sum);
}
