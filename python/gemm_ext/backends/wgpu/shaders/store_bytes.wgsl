// Stores entries narrower than a word, which WGSL cannot address. Other threads may be changing the rest of
// the word, so each flips just the bits of its own entry, atomically.

@group(0) @binding(1) var<storage, read_write> destination: array<atomic<u32>>;

fn store(index: u32, bits: vec4u) {
    const PER_WORD = 32u / TO_SIZE;
    let old = atomicLoad(&destination[index / PER_WORD]);
    let changed = old ^ insertBits(old, bits.x, index % PER_WORD * TO_SIZE, TO_SIZE);
    atomicXor(&destination[index / PER_WORD], changed);
}
