"""What randomisation does to each simulation's model, and to its steps."""

import re

import mujoco
import numpy as np
import pytest
import torch

from magail.envs.physics.cpu import CpuPhysics
from magail.envs.tasks.events import Simulations
from magail.envs.tasks.randomise import Randomisation

EVERY = torch.ones(6, dtype=torch.bool)
SLED = """<mujoco><worldbody>
  <geom name="floor" type="plane" size="0 0 1"/>
  <body pos="0 0 0.02"><freejoint/>
    <geom name="sled" type="box" size="0.2 0.2 0.02" contype="0" conaffinity="0"/>
  </body></worldbody>
  <contact><pair geom1="floor" geom2="sled" friction="0.4 0.4"/></contact></mujoco>"""
# The trunk's centre of mass is at its origin, and the scenery is heavier still.
TRUNK_AND_LEG = """<mujoco><worldbody>
  <body name="rock" pos="2 0 0"><geom size="0.5" pos="0 0 0.1" mass="100"/></body>
  <body name="trunk" pos="0 0 1"><freejoint/><geom size="0.2" mass="5"/>
    <body name="leg"><joint/><geom size="0.05" pos="0 0 -0.4" mass="1"/></body>
  </body></worldbody></mujoco>"""


def varied(xml, **options):
    physics = CpuPhysics(mujoco.MjModel.from_xml_string(xml), len(EVERY), threads=1)
    sims = Simulations(physics, physics.qpos, physics.qvel, torch.Generator().manual_seed(0))
    for event in Randomisation(**options).model_events():
        event.function(sims)
    return physics


def test_a_sled_whose_contact_is_a_pair_brakes_by_its_own_friction():
    physics = varied(SLED, random_friction=0.5)
    physics.qvel[:, 0] = 3
    physics.step(torch.zeros(len(EVERY), 0), substeps=200)
    friction = (3 - physics.qvel[:, 0]) / (9.81 * 200 * 0.002)
    factors = physics.model_field("geom_friction")[:, 0, 0]
    assert factors.max() - factors.min() > 0.3
    np.testing.assert_allclose(friction, 0.4 * factors, rtol=0.1)


def test_the_heaviest_moving_link_gets_another_centre_and_keeps_its_shape():
    physics = varied(TRUNK_AND_LEG, random_com=0.05)
    physics.field("xipos")
    physics.field("geom_xpos")
    physics.set_state(EVERY, physics.qpos.clone(), physics.qvel.clone())
    moves = physics.field("xipos")[:, 1:].std(dim=0).amax(dim=1)
    assert (moves > 1e-9).tolist() == [False, True, False]
    assert physics.field("geom_xpos").std(dim=0).max() < 1e-12


@pytest.mark.parametrize("has_delay", [False, True])
def test_a_step_that_a_warning_cuts_short_is_not_valid(has_delay):
    """With so little memory, the contacts of the first simulation, on the floor, do not fit."""
    shapes = "".join(f'<geom size="0.1" pos="{x} 0 0"/>' for x in range(100))
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><size memory="60K"/><worldbody><geom type="plane" size="0 0 1"/>
        <body pos="0 0 0.09"><joint name="lift" type="slide"/>{shapes}</body></worldbody>
        <actuator><motor joint="lift"/></actuator></mujoco>"""
    )
    physics = CpuPhysics(model, 2, threads=1)
    physics.qpos[1] = 5
    physics.field("time")
    ctrl = torch.zeros((2, 4, 1) if has_delay else (2, 1), dtype=torch.float64)
    diverged = physics.step(ctrl, substeps=4)
    cut_short = physics.field("time").flatten() < 3.5 * model.opt.timestep
    assert diverged.tolist() == cut_short.tolist() == [has_delay, False]


@pytest.mark.parametrize("by_pair", [False, True])
def test_a_sled_sinks_from_half_to_twice_as_far(by_pair):
    xml = SLED if by_pair else re.sub('<contact>.*</contact>| cont?\\w+="0"', "", SLED)
    depths = []
    for softness in (0, 1):
        physics = varied(xml, random_softness=softness)
        physics.step(torch.zeros(len(EVERY), 0), substeps=300)
        depths.append(0.02 - physics.qpos[:, 2])
    factors = depths[1] / depths[0]
    assert 0.5 < factors.min() < 1 and 1.5 < factors.max() < 2
