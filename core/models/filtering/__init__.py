"""The likelihood of what was seen of a diffusion, for both ways of writing one."""
