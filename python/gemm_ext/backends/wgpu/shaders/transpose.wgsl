// Copies where the destination runs along axis 0 and the source along axis 1. A tile is turned in shared
// memory, so that both are touched in whole lines.
// include entries.wgsl

// The spare column spreads a column of the tile over the banks.
var<workgroup> tile: array<array<array<u32, EDGE + 1u>, EDGE>, TO_WORDS>;

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let group = group_of(invocation);
    if group >= parameters.groups {
        return;
    }
    let size = vec2u(parameters.axes[0].size, parameters.axes[1].size);
    let tiles = (size + EDGE - 1u) / EDGE;
    let corner = vec2u(group % tiles.x, group / tiles.x % tiles.y) * EDGE;
    let offsets = locate(group / (tiles.x * tiles.y), 2u) + corner.x * strides(0u) + corner.y * strides(1u);
    let extent = min(size - corner, vec2u(EDGE));
    let fast = invocation.thread % EDGE;

    for (var slow = invocation.thread / EDGE; slow < extent.x && fast < extent.y; slow += THREADS / EDGE) {
        let bits = load(offsets.y + slow * strides(0u).y + fast * strides(1u).y);
        for (var i = 0u; i < TO_WORDS; i++) {
            tile[i][slow][fast] = bits[i];
        }
    }
    workgroupBarrier();
    for (var slow = invocation.thread / EDGE; slow < extent.y && fast < extent.x; slow += THREADS / EDGE) {
        var bits = vec4u();
        for (var i = 0u; i < TO_WORDS; i++) {
            bits[i] = tile[i][fast][slow];
        }
        store(offsets.x + fast * strides(0u).x + slow * strides(1u).x, bits);
    }
}
