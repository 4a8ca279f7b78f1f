// The parameters of a product, and where its entries lie. See portable/products.py.
// include common.wgsl
// include arithmetic.wgsl

struct Stack {
    batch: vec4u,
    offset: u32,
    row: u32,
    column: u32,
    plane: u32,
}

struct Parameters {
    a: Stack,
    b: Stack,
    c: Stack,
    batch: vec4u,
    m: u32,
    k: u32,
    n: u32,
    parts: u32,
    part_depth: u32,
    run_start: u32,
    run_depth: u32,
    accumulate: u32,
    symmetric: u32,
    count: u32,
    groups: u32,
    zero: u32,
}

@group(0) @binding(0) var<uniform> parameters: Parameters;

// The position of a matrix along each batch axis.
fn locate(matrix: u32) -> vec4u {
    let size = parameters.batch;
    if matrix < size.x {
        return vec4u(matrix, 0u, 0u, 0u);
    }
    let y = matrix / size.x;
    let z = y / size.y;
    return vec4u(matrix % size.x, y % size.y, z % size.z, z / size.z);
}

fn start_of(stack: Stack, position: vec4u) -> u32 {
    return stack.offset + dot(stack.batch, position);
}

// Columns count components, so that a complex matrix reads as a real one of twice the width.
fn index_in(stack: Stack, start: u32, row: u32, column: u32) -> u32 {
    return (start + row * stack.row + column / COMPONENTS * stack.column) * COMPONENTS + column % COMPONENTS;
}

// A block of the result, with the stretch of k that this dispatch sums for it.
struct Task {
    position: vec4u,
    row: u32,
    column: u32,
    part: u32,
    k_begin: u32,
    k_end: u32,
}

fn task_at(matrix: u32, row: u32, column: u32, part: u32) -> Task {
    let part_begin = part * parameters.part_depth;
    let part_end = part_begin + min(parameters.part_depth, parameters.k - part_begin);
    let begin = part_begin + min(parameters.run_start, part_end - part_begin);
    let end = begin + min(parameters.run_depth, part_end - begin);
    return Task(locate(matrix), row, column, part, begin, end);
}

// The task of one entry, counting along the rows of the whole stack.
fn entry_task(entry: u32) -> Task {
    let row = entry / parameters.n;
    return task_at(row / parameters.m, row % parameters.m, entry % parameters.n, 0u);
}

fn entry_count() -> u32 {
    return parameters.count * parameters.m * parameters.n;
}

// The task of one tile. They are taken in bands of rows, so that those in flight share what is in the cache.
fn tile_task(group: u32, rows: u32, columns: u32) -> Task {
    const BAND = 8u;
    let down = ceil_div(parameters.m, rows);
    let across = ceil_div(parameters.n, columns);
    let tile = group % (down * across);
    let matrix = group / (down * across);
    let band_top = tile / (BAND * across) * BAND;
    let height = min(BAND, down - band_top);
    let within = tile - band_top * across;
    let row = (band_top + within % height) * rows;
    return task_at(matrix % parameters.count, row, within / height * columns, matrix / parameters.count);
}

// Whether a workgroup has nothing to do: it overhangs the grid, or `mirror` will fill its tile.
fn is_idle(group: u32, task: Task, columns: u32) -> bool {
    let below_diagonal = task.row * COMPONENTS >= task.column + columns;
    return group >= parameters.groups || (parameters.symmetric != 0u && below_diagonal);
}
