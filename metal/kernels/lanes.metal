// Lets LANES threads share one sum. A threadgroup holds kTeams such teams.
#include "arithmetic.metal"

constant constexpr uint kTeams = THREADS / LANES;
// Neighbouring threads should read neighbouring memory: along k, or across the teams.
constant constexpr uint kLaneStride = ALONG_K ? 1 : kTeams;

inline uint lane_of(uint thread_id) { return thread_id / kLaneStride % LANES; }

inline uint team_of(uint group, uint thread_id) {
  return group * kTeams + (ALONG_K ? thread_id / LANES : thread_id % kTeams);
}

// Gives lane 0 the total of its team, added pairwise. All threads must call it, with the same THREADS sums of
// threadgroup memory.
template <typename Shared>
inline Sum add_lanes(Sum total, Shared lane_sums, uint thread_id) {
  const uint lane = lane_of(thread_id);
  for (uint left = LANES / 2; left > 0; left /= 2) {
    if (lane >= left && lane < 2 * left) lane_sums[thread_id] = total;
    barrier();
    if (lane < left) total += lane_sums[thread_id + left * kLaneStride];
  }
  return total;
}
