// Adds up the partial sums over the parts of k, in a fixed order and with compensation.
// include product.wgsl
// include result.wgsl
// include lanes.wgsl

@group(0) @binding(2) var<storage> planes: array<Sum>;

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    if group_of(invocation) >= parameters.groups {
        return;
    }
    let entry = team_of(invocation);
    let lane = lane_of(invocation.thread);
    var sum = Compensated();
    for (var plane = lane; plane < parameters.parts && entry < entry_count(); plane += LANES) {
        sum = add_compensated(sum, planes[plane * entry_count() + entry]);
    }
    let total = add_lanes(Sums(sum.value + sum.correction), invocation.thread).x;
    if lane == 0u && entry < entry_count() {
        let task = entry_task(entry);
        store(result_start(task, 0u), task.row, task.column, total);
    }
}
