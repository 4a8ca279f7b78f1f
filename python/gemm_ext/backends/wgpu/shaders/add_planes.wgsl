// Adds up the partial sums over the parts of k, in a fixed order and with compensation.
// include product.wgsl
// include result.wgsl

@group(0) @binding(2) var<storage> planes: array<Sum>;

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let entry = group_of(invocation) * THREADS + invocation.thread;
    if group_of(invocation) >= parameters.groups || entry >= entry_count() {
        return;
    }
    var sum = Compensated();
    for (var plane = 0u; plane < parameters.parts; plane++) {
        sum = add_compensated(sum, planes[plane * entry_count() + entry]);
    }
    let task = entry_task(entry, 0u);
    store(result_start(task, 0u), task.row, task.column, sum.value + sum.correction);
}
