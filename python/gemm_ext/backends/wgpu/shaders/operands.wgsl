// Reads the operands where they lie, widened to the bits of a `Sum`.

@group(0) @binding(2) var<storage> a: array<Word>;
@group(0) @binding(3) var<storage> b: array<Word>;

const PER_WORD = WORD_BITS / BITS;

fn load_a(start: u32, row: u32, k: u32) -> Word {
    let index = index_in(parameters.a, start, row, k);
    return widen(a[index / PER_WORD], index % PER_WORD);
}

// A complex entry stands for the block [[re, im], [-im, re]].
fn load_b(start: u32, k: u32, column: u32) -> Word {
    let second_row = k % COMPONENTS;
    let index = index_in(parameters.b, start, k / COMPONENTS, column ^ second_row);
    let negated = second_row > column % COMPONENTS;
    return widen(b[index / PER_WORD], index % PER_WORD) ^ select(Word(), sign_bit(), negated);
}

fn widen(word: Word, place: u32) -> Word {
    if PER_WORD == 1u {
        return word;
    }
    let bits = u32(word >> (place * BITS)) & (0xffffu >> (16u - min(BITS, 16u)));
    switch KIND {
        case BOOLEAN: { return Word(min(bits, 1u)); }
        case FLOAT: { return Word(select(bits << 16u, widen_float16(bits), FRACTION == 10u)); }
        default: { return Word(bits); }
    }
}

// `unpack2x16float` may flush subnormals.
fn widen_float16(bits: u32) -> u32 {
    let magnitude = bits & 0x7fffu;
    let rebias = select(127u - 15u, 255u - 31u, magnitude >= 0x7c00u);
    let normal = (magnitude << 13u) + (rebias << 23u);
    let subnormal = bitcast<u32>(f32(magnitude) * 0x1p-24f);
    return select(normal, subnormal, magnitude < 0x400u) | ((bits >> 15u) << 31u);
}
