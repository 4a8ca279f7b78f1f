// Copies between any two layouts and types, an entry to a thread.
// include entries.wgsl

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let entry = group_of(invocation) * THREADS + invocation.thread;
    if group_of(invocation) < parameters.groups && entry < parameters.entries {
        let offsets = locate(entry, 0u);
        store(offsets.x, load(offsets.y));
    }
}
