// Lets LANES threads share one sum. A workgroup holds TEAMS such teams.

const TEAMS = THREADS / LANES;
// Neighbouring threads should read neighbouring memory: along k, or across the teams.
const LANE_STRIDE = ALONG_K + (1u - ALONG_K) * TEAMS;

var<workgroup> lane_sums: array<Sums, THREADS>;

fn lane_of(thread: u32) -> u32 {
    return thread / LANE_STRIDE % LANES;
}

fn team_of(invocation: Invocation) -> u32 {
    let thread = invocation.thread;
    return group_of(invocation) * TEAMS + select(thread % TEAMS, thread / LANES, ALONG_K != 0u);
}

// Gives lane 0 the total of its team, added pairwise. All threads must call it.
fn add_lanes(own: Sums, thread: u32) -> Sums {
    let lane = lane_of(thread);
    var total = own;
    for (var half = LANES / 2u; half > 0u; half /= 2u) {
        if lane >= half && lane < 2u * half {
            lane_sums[thread] = total;
        }
        workgroupBarrier();
        if lane < half {
            total += lane_sums[thread + half * LANE_STRIDE];
        }
    }
    return total;
}
