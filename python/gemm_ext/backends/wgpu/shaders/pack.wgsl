// Copies an operand into panels of WIDTH lines (rows of a, or columns of b), widened and padded with zeros,
// so that the main loop sees one layout and no edges. Each stretch of a panel gets a mark, set if it holds
// a subnormal.
//
// A panel is QUADS fours of words for each k. Quad q holds lines q, q + QUADS, q + 2 QUADS and q + 3 QUADS,
// so that threads which take neighbouring quads touch neighbouring entries, here and in the result.
// include product.wgsl
// include operands.wgsl
// include vote.wgsl

@group(0) @binding(1) var<storage, read_write> packed: array<Words>;

const QUADS = WIDTH / 4u;
const RUN = 16u; // of k read by neighbouring threads, where that is the way the operand lies

fn load(start: u32, line: u32, k: u32) -> Word {
    let lines = select(parameters.m, parameters.n, IS_B != 0u);
    // Loading from a clamped place, instead of branching, lets a thread's loads overlap.
    var word: Word;
    if IS_B != 0u {
        word = load_b(start, min(k, parameters.k - 1u), min(line, lines - 1u));
    } else {
        word = load_a(start, min(line, lines - 1u), min(k, parameters.k - 1u));
    }
    return select(Word(), word, line < lines && k < parameters.k);
}

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let group = group_of(invocation);
    if group >= parameters.groups {
        return;
    }
    let stretches = parameters.c.column;
    let panels = ceil_div(select(parameters.m, parameters.n, IS_B != 0u), WIDTH);
    let panel = group / stretches;
    let position = locate(panel / panels);
    let start = select(start_of(parameters.a, position), start_of(parameters.b, position), IS_B != 0u);

    var tiny = vec4<bool>();
    for (var item = invocation.thread; item < QUADS * PACKED_DEPTH; item += THREADS) {
        let quad = select(item, item / RUN, ALONG_K != 0u) % QUADS;
        let depth = select(item / QUADS, item / (RUN * QUADS) * RUN + item % RUN, ALONG_K != 0u);
        let k = group % stretches * PACKED_DEPTH + depth;
        var words: Words;
        for (var i = 0u; i < 4u; i++) { // unroll
            words[i] = load(start, panel % panels * WIDTH + quad + i * QUADS, k);
        }
        if k < parameters.part_depth {
            packed[panel * parameters.c.row + k * QUADS + quad] = words;
        }
        tiny |= are_subnormal(words);
    }

    let marked = any_in_group(any(tiny), invocation.thread);
    if invocation.thread == 0u {
        packed[parameters.c.plane + group] = Words(Word(marked));
    }
}
