"""Plans made straight from a Builder, without lowering."""

from nnetkit.plan.plan import Placement, Plan
from nnetkit.plan.views import Role


def plan_of(builder):
    """The builder's primitives, with every temporary in a place of its own."""
    placements, size = {}, 0
    for number, buffer in enumerate(builder.buffers):
        if buffer.role == Role.TEMPORARY:
            stride = -(-buffer.cols // 16) * 16
            placements[number] = Placement(size, stride)
            size += buffer.rows * stride
    return Plan(builder.buffers, builder.sections, placements, size)
