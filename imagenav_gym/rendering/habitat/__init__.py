"""The habitat-sim back end. habitat-sim runs in worker processes, because it owns one OpenGL context per process
and often lives in another Python."""
