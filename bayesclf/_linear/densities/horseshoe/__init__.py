"""The horseshoe on wide data, which has a sampler of its own."""
