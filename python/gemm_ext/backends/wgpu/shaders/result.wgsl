// Writes sums to the result, or to one plane of the partial sums.

@group(0) @binding(1) var<storage, read_write> c: array<Sum>;

fn result_start(task: Task, plane: u32) -> u32 {
    return start_of(parameters.c, task.position) + plane * parameters.c.plane;
}

// Does nothing outside the matrix.
fn store(start: u32, row: u32, column: u32, sum: Sum) {
    if row < parameters.m && column < parameters.n {
        let index = index_in(parameters.c, start, row, column);
        var total = sum;
        if parameters.accumulate != 0u {
            total += c[index];
        }
        c[index] = total;
    }
}
