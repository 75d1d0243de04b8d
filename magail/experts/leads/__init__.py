"""A robot's way from standing into a clip, and from the clip back to standing."""

from magail.experts.leads.ends import quietest_frame, with_standing_ends

__all__ = ["quietest_frame", "with_standing_ends"]
