// Casts between any two of NumPy's types, in 32-bit integers alone: so it needs no feature of the device,
// rounds to nearest even everywhere, and keeps subnormals.

alias Wide = vec2u; // 64 bits, the low word first

// A component's value: digits * 2^exponent.
struct Number {
    negative: bool,
    exponent: i32,
    digits: Wide,
}

const NOT_FINITE = 1 << 20u; // as an exponent; the digits are then 1 for an infinity, and more for NaN

fn convert(bits: vec4u) -> vec4u {
    var real = Wide(bits.x, select(0u, bits.y, FROM_BITS == 64u));
    var imaginary = select(Wide(bits.y, 0u), bits.zw, FROM_BITS == 64u);
    if FROM_KIND != TO_KIND || FROM_BITS != TO_BITS || FROM_FRACTION != TO_FRACTION {
        real = encode(decode(real));
        imaginary = encode(decode(imaginary));
    }
    if CONJUGATE != 0u && FROM_COMPONENTS == 2u {
        imaginary ^= shift_left(Wide(1u, 0u), TO_BITS - 1u);
    }
    if TO_KIND == BOOLEAN {
        return vec4u(real.x | imaginary.x);
    }
    return select(vec4u(real.x, imaginary.x, 0u, 0u), vec4u(real, imaginary), TO_BITS == 64u);
}

fn decode(bits: Wide) -> Number {
    let negative = FROM_KIND >= SIGNED && shift_right(bits, FROM_BITS - 1u).x != 0u;
    if FROM_KIND == BOOLEAN {
        return Number(false, 0, min(bits, Wide(1u)));
    }
    if FROM_KIND != FLOAT {
        return Number(negative, 0, select(bits, low_bits(negate(bits), FROM_BITS), negative));
    }
    let highest = highest_exponent(FROM_BITS, FROM_FRACTION);
    let biased = i32(shift_right(bits, FROM_FRACTION).x) & highest;
    let fraction = low_bits(bits, FROM_FRACTION);
    if biased == highest {
        return Number(negative, NOT_FINITE, Wide(1u + u32(any(fraction != Wide())), 0u));
    }
    let leading_one = shift_left(Wide(u32(biased > 0), 0u), FROM_FRACTION);
    return Number(negative, max(biased, 1) - highest / 2 - i32(FROM_FRACTION), fraction | leading_one);
}

fn encode(x: Number) -> Wide {
    if TO_KIND == BOOLEAN {
        return Wide(u32(any(x.digits != Wide())), 0u);
    }
    if TO_KIND != FLOAT {
        let whole = scale(x.digits, x.exponent);
        return select(whole, negate(whole), x.negative);
    }
    return encode_magnitude(x) | shift_left(Wide(u32(x.negative), 0u), TO_BITS - 1u);
}

fn encode_magnitude(x: Number) -> Wide {
    if all(x.digits == Wide()) {
        return Wide();
    }
    let highest = highest_exponent(TO_BITS, TO_FRACTION);
    let top_bit = select(firstLeadingBit(x.digits.x), firstLeadingBit(x.digits.y) + 32u, x.digits.y != 0u);
    let biased = max(x.exponent + i32(top_bit) + highest / 2, 1);
    if biased >= highest {
        let is_nan = x.exponent == NOT_FINITE && x.digits.x > 1u;
        return shift_left(Wide(2u * u32(highest) + u32(is_nan), 0u), max(TO_FRACTION, 1u) - 1u);
    }
    let shift = x.exponent - (biased - highest / 2 - i32(TO_FRACTION));
    let kept = scale(x.digits, shift);
    var round_up = false;
    if shift < 0 {
        let half = u32(-shift - 1);
        let beyond_half = any(low_bits(x.digits, half) != Wide());
        round_up = (shift_right(x.digits, half).x & 1u) != 0u && (beyond_half || (kept.x & 1u) != 0u);
    }
    // The leading one, and any carry out of the fraction, add to the exponent.
    return add(add(shift_left(Wide(u32(biased - 1), 0u), TO_FRACTION), kept), Wide(u32(round_up), 0u));
}

fn highest_exponent(bits: u32, fraction: u32) -> i32 {
    return (1 << min(bits - fraction - 1u, 11u)) - 1;
}

// These take any count, unlike WGSL's own.
fn shift_left(x: Wide, count: u32) -> Wide {
    let n = count % 32u;
    let near = Wide(x.x << n, (x.y << n) | ((x.x >> 1u) >> (31u - n)));
    return select(select(near, Wide(0u, near.x), count >= 32u), Wide(), count >= 64u);
}

fn shift_right(x: Wide, count: u32) -> Wide {
    let n = count % 32u;
    let near = Wide((x.x >> n) | ((x.y << 1u) << (31u - n)), x.y >> n);
    return select(select(near, Wide(near.y, 0u), count >= 32u), Wide(), count >= 64u);
}

fn scale(x: Wide, exponent: i32) -> Wide {
    return select(shift_left(x, u32(exponent)), shift_right(x, u32(-exponent)), exponent < 0);
}

fn low_bits(x: Wide, count: u32) -> Wide {
    return x & ~shift_left(~Wide(), count);
}

fn add(x: Wide, y: Wide) -> Wide {
    return x + y + Wide(0u, u32(x.x + y.x < x.x));
}

fn negate(x: Wide) -> Wide {
    return add(~x, Wide(1u, 0u));
}
