"""Recurrent PPO: the VecEnv, the algorithm and its buffer, and the plan and bookkeeping of a run."""
