// What every kernel needs. Names in capitals that no file declares are a kernel's compile-time parameters.

const BOOLEAN = 0u;
const UNSIGNED = 1u;
const SIGNED = 2u;
const FLOAT = 3u;

struct Invocation {
    @builtin(workgroup_id) position: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) thread: u32,
}

// A grid is at most 65,535 wide, so a flat range of workgroups is folded into rows; the last may overhang.
fn group_of(invocation: Invocation) -> u32 {
    return invocation.position.y * invocation.grid.x + invocation.position.x;
}

fn ceil_div(total: u32, part: u32) -> u32 {
    return (total + part - 1u) / part;
}
