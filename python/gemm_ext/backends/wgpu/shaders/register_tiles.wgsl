// The main kernel. A workgroup multiplies a packed panel of a by one of b, into a ROWS x COLUMNS tile that
// stays in its threads' registers. While one STEP of k is multiplied out of shared memory, the next is on its
// way from global memory; with two stages of shared memory, one barrier a step is enough.
//
// It is dispatched twice: the CAREFUL variant takes the tiles whose panels are marked, the other the rest.
// include product.wgsl
// include result.wgsl
// include vote.wgsl

@group(0) @binding(2) var<storage> a: array<Words>;
@group(0) @binding(3) var<storage> b: array<Words>;

const THREADS_DOWN = THREADS / THREADS_ACROSS;
const A_QUADS = ROWS / 4u;
const B_QUADS = COLUMNS / 4u;
const A_STAGE = STEP * A_QUADS;
const B_STAGE = STEP * B_QUADS;

var<workgroup> a_stages: array<Words, 2u * A_STAGE>;
var<workgroup> b_stages: array<Words, 2u * B_STAGE>;

var<private> a_next: array<Words, A_LOADS>;
var<private> b_next: array<Words, B_LOADS>;
var<private> sums: array<array<Sums, QUADS_ACROSS>, 4u * QUADS_DOWN>;

fn is_marked(task: Task, panels: vec2u, thread: u32) -> bool {
    let a_marks = parameters.a.plane + panels.x * parameters.a.column;
    let b_marks = parameters.b.plane + panels.y * parameters.b.column;
    var marks = Word();
    for (var i = task.k_begin / PACKED_DEPTH + thread; i < ceil_div(task.k_end, PACKED_DEPTH); i += THREADS) {
        marks |= a[a_marks + i].x | b[b_marks + i].x;
    }
    return any_in_group(marks != Word(), thread);
}

// Where a stage has fewer quads than there are threads, the spare threads repeat the others' loads.
fn fetch(panels: vec2u, step: u32, thread: u32) {
    for (var i = 0u; i < A_LOADS; i++) { // unroll
        a_next[i] = a[panels.x * parameters.a.row + step * A_STAGE + thread % A_STAGE + i * THREADS];
    }
    for (var i = 0u; i < B_LOADS; i++) { // unroll
        b_next[i] = b[panels.y * parameters.b.row + step * B_STAGE + thread % B_STAGE + i * THREADS];
    }
}

fn share(stage: u32, thread: u32) {
    for (var i = 0u; i < A_LOADS; i++) { // unroll
        if thread < A_STAGE {
            a_stages[stage * A_STAGE + thread + i * THREADS] = a_next[i];
        }
    }
    for (var i = 0u; i < B_LOADS; i++) { // unroll
        if thread < B_STAGE {
            b_stages[stage * B_STAGE + thread + i * THREADS] = b_next[i];
        }
    }
}

// Adds the terms of one k to all of a thread's sums.
fn add_outer_product(a_first: u32, b_first: u32) {
    var b_quads: array<Words, QUADS_ACROSS>;
    for (var j = 0u; j < QUADS_ACROSS; j++) { // unroll
        b_quads[j] = b_stages[b_first + j * THREADS_ACROSS];
    }
    for (var i = 0u; i < QUADS_DOWN; i++) { // unroll
        let a_quad = a_stages[a_first + i * THREADS_DOWN];
        for (var row = 0u; row < 4u; row++) { // unroll
            for (var j = 0u; j < QUADS_ACROSS; j++) { // unroll
                let sum = &sums[4u * i + row][j];
                if CAREFUL != 0u {
                    *sum = multiply_add_carefully(Words(a_quad[row]), b_quads[j], *sum);
                } else {
                    *sum = multiply_add(Words(a_quad[row]), b_quads[j], *sum);
                }
            }
        }
    }
}

fn multiply_stage(a_first: u32, b_first: u32) {
    if CAREFUL != 0u {
        // Unrolling the rare variant would only cost time to compile.
        for (var k = 0u; k < STEP; k++) {
            add_outer_product(a_first + k * A_QUADS, b_first + k * B_QUADS);
        }
    } else {
        for (var k = 0u; k < STEP; k++) { // unroll
            add_outer_product(a_first + k * A_QUADS, b_first + k * B_QUADS);
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let group = group_of(invocation);
    let task = tile_task(group, ROWS, COLUMNS);
    if is_idle(group, task, COLUMNS) {
        return;
    }
    // The remainder tells the compiler the range of each index into shared memory, so it can drop checks.
    let thread = invocation.thread % THREADS;
    let panels = vec2u(
        start_of(parameters.a, task.position) + task.row / ROWS,
        start_of(parameters.b, task.position) + task.column / COLUMNS,
    );
    if KIND == FLOAT && is_marked(task, panels, thread) != (CAREFUL != 0u) {
        return;
    }

    // Of four neighbouring threads, two pairs share a quad of a and two a quad of b: each read is a broadcast.
    let down = thread / (2u * THREADS_ACROSS) * 2u + thread % 2u;
    let across = thread / 2u % THREADS_ACROSS;
    let end = select(0u, ceil_div(task.k_end, STEP), task.k_begin < task.k_end);
    fetch(panels, min(task.k_begin, parameters.k - 1u) / STEP, thread);
    for (var step = task.k_begin / STEP; step < end; step++) {
        let stage = step % 2u;
        share(stage, thread);
        workgroupBarrier();
        fetch(panels, min(step + 1u, end - 1u), thread);
        multiply_stage(stage * A_STAGE + down, stage * B_STAGE + across);
    }

    let start = result_start(task, task.part);
    for (var i = 0u; i < QUADS_DOWN; i++) { // unroll
        for (var row = 0u; row < 4u; row++) { // unroll
            for (var j = 0u; j < QUADS_ACROSS; j++) { // unroll
                store_quad(
                    start,
                    task.row + down + i * THREADS_DOWN + row * A_QUADS,
                    task.column + across + j * THREADS_ACROSS,
                    sums[4u * i + row][j],
                );
            }
        }
    }
}

fn store_quad(start: u32, row: u32, column: u32, quad: Sums) {
    for (var i = 0u; i < 4u; i++) { // unroll
        store(start, row, column + i * B_QUADS, quad[i]);
    }
}
