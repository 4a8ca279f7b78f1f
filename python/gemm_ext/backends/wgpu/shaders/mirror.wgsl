// Copies the upper triangle of the result onto the lower.
// include product.wgsl

@group(0) @binding(1) var<storage, read_write> c: array<Word>;

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let entry = group_of(invocation) * THREADS + invocation.thread;
    if group_of(invocation) >= parameters.groups || entry >= entry_count() {
        return;
    }
    let task = entry_task(entry);
    let start = start_of(parameters.c, task.position);
    let column = task.column / COMPONENTS;
    if task.row > column {
        let twin = index_in(parameters.c, start, column, task.row * COMPONENTS + task.column % COMPONENTS);
        c[index_in(parameters.c, start, task.row, task.column)] = c[twin];
    }
}
