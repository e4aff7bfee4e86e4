"""Properties are seeded, keep no files, and have no deadline: a first call may compile."""

from hypothesis import settings

settings.register_profile("ordmix", derandomize=True, database=None, deadline=None)
settings.load_profile("ordmix")
