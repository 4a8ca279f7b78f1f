// Tells every thread of a workgroup whether any has found something. All must call it, and only once.

var<workgroup> ballot: atomic<u32>;
var<workgroup> outcome: bool;

fn any_in_group(found: bool, thread: u32) -> bool {
    // WGSL promises that shared memory starts as zeros, but wgpu-native does not clear it.
    if thread == 0u {
        atomicStore(&ballot, 0u);
    }
    workgroupBarrier();
    if found {
        atomicStore(&ballot, 1u);
    }
    workgroupBarrier();
    if thread == 0u {
        outcome = atomicLoad(&ballot) != 0u;
    }
    return workgroupUniformLoad(&outcome);
}
