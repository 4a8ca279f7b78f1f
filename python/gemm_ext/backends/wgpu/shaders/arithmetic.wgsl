// Arithmetic in `Sum`, which is f32, f64, u32 or u64. Operands travel as `Word`, its bits, because a float
// that passes through the hardware may have its subnormals flushed, and tests for NaN are folded away.

alias Words = vec4<Word>;
alias Sums = vec4<Sum>;

const WORD_BITS = max(BITS, 32u);
const SUM_FRACTION = 23u + 29u * (WORD_BITS / 64u);
const BIAS = (1u << (WORD_BITS - SUM_FRACTION - 2u)) - 1u;

// A function, since wgpu cannot shift a 64-bit constant.
fn shifted(bits: u32, count: u32) -> Word {
    return Word(bits) << count;
}

fn sign_bit() -> Word {
    return shifted(1u, WORD_BITS - 1u);
}

fn exponent_bits(biased: u32) -> Word {
    return shifted(biased, SUM_FRACTION);
}

// Orders floats by magnitude, except that zero wraps round to come last: so the subnormals come first.
fn magnitude_rank(x: Words) -> Words {
    return x + x - Word(1u);
}

fn subnormal_ranks() -> Word {
    return magnitude_rank(Words(exponent_bits(1u))).x;
}

fn are_subnormal(x: Words) -> vec4<bool> {
    return magnitude_rank(x) < Words(subnormal_ranks());
}

// x * 2^SUM_FRACTION, for a subnormal x: its fraction under a normal exponent, less the leading one.
fn lifted(x: Words) -> Sums {
    let exponent = Words(exponent_bits(SUM_FRACTION + 1u));
    return bitcast<Sums>(x | exponent) - bitcast<Sums>((x & Words(sign_bit())) | exponent);
}

fn lowered(x: Words) -> Sums {
    return bitcast<Sums>(x) * bitcast<Sum>(exponent_bits(BIAS - SUM_FRACTION));
}

fn multiply_add(a: Words, b: Words, sums: Sums) -> Sums {
    return bitcast<Sums>(a) * bitcast<Sums>(b) + sums;
}

// The same on hardware that flushes: a subnormal factor is scaled up, and its partner down by as much.
// Where that flushes the partner, the term would have underflowed anyway.
fn multiply_add_carefully(a: Words, b: Words, sums: Sums) -> Sums {
    if KIND != FLOAT || (BITS == 16u && FRACTION == 10u) {
        return multiply_add(a, b, sums);
    }
    let tiny_a = are_subnormal(a);
    let tiny_b = are_subnormal(b);
    let x = select(select(bitcast<Sums>(a), lifted(a), tiny_a), lowered(a), tiny_b);
    let y = select(select(bitcast<Sums>(b), lifted(b), tiny_b), lowered(b), tiny_a);
    return x * y + sums;
}

// The true sum is value + correction.
struct Compensated {
    value: Sum,
    correction: Sum,
}

// Shader compilers treat floats as reals, and would prove the correction zero; they cannot see through this.
fn opaque(x: Sum) -> Sum {
    return bitcast<Sum>(bitcast<Word>(x) ^ Word(parameters.zero));
}

// Kahan's summation.
fn add_compensated(sum: Compensated, term: Sum) -> Compensated {
    let corrected = opaque(term + sum.correction);
    let value = opaque(sum.value + corrected);
    let correction = opaque(corrected - opaque(value - sum.value));
    // An infinite sum has a correction of NaN, which must not reach it.
    let infinity = exponent_bits(2u * BIAS + 1u);
    let finite = (bitcast<Word>(correction) & infinity) != infinity;
    return Compensated(value, select(Sum(), correction, finite));
}
