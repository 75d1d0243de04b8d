"""A curriculum stage of one's own: pushes that grow while the policy learns to stay up."""

import dataclasses

import magail


class GrowingPushes(magail.MAGAIL):
    final_push: float = magail.option(1.0, "The speed of the strongest pushes, in m/s.", low=0)
    growth_steps: int = magail.option(2_000_000, "The env steps in which they grow to it.", low=1)

    def stage(self, steps: int) -> magail.Stage:
        share = min(steps / self.growth_steps, 1)
        return dataclasses.replace(super().stage(steps), push_speed=share * self.final_push)
