"""SuperKernel dumps: their reader, execution model, rules and planner. `docs/superkernel.md` describes them."""
