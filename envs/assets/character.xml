<!-- 1.61 m and 52 kg, facing along x. A joint's stiffness and damping are its PD gains. -->
<mujoco model="character">
  <default>
    <joint armature="0.05"/>
    <!-- Links collide with the floor and not with each other. -->
    <geom type="capsule" contype="1" conaffinity="0" rgba="0.25 0.5 0.75 1"/>
    <default class="end"><geom rgba="0.95 0.7 0.35 1"/></default>
    <default class="waist"><joint stiffness="700" damping="50" actuatorfrcrange="-250 250"/></default>
    <default class="neck"><joint stiffness="80" damping="6" actuatorfrcrange="-40 40"/></default>
    <default class="shoulder"><joint stiffness="200" damping="14" actuatorfrcrange="-100 100"/></default>
    <default class="elbow"><joint stiffness="150" damping="10" actuatorfrcrange="-70 70"/></default>
    <default class="leg"><joint stiffness="500" damping="30" armature="0.1" actuatorfrcrange="-250 250"/></default>
    <default class="ankle"><joint stiffness="350" damping="18" armature="0.1" actuatorfrcrange="-150 150"/></default>
  </default>
  <worldbody>
    <body name="pelvis" pos="0 0 0.89">
      <freejoint name="root"/>
      <geom fromto="0 -0.05 0.05 0 0.05 0.05" size="0.09" mass="8"/>
      <body name="torso" pos="0 0 0.2">
        <joint name="waist_y" class="waist" axis="0 1 0" range="-45 80"/>
        <joint name="waist_x" class="waist" axis="1 0 0" range="-50 50"/>
        <joint name="waist_z" class="waist" axis="0 0 1" range="-75 75"/>
        <geom fromto="0 -0.03 0.02 0 0.03 0.02" size="0.08" mass="4.4"/>
        <geom fromto="0 -0.05 0.19 0 0.05 0.19" size="0.1" mass="11"/>
        <body name="head" pos="0 0 0.33">
          <joint name="neck_y" class="neck" axis="0 1 0" range="-45 55"/>
          <joint name="neck_x" class="neck" axis="1 0 0" range="-40 40"/>
          <joint name="neck_z" class="neck" axis="0 0 1" range="-70 70"/>
          <geom class="end" type="sphere" pos="0.01 0 0.09" size="0.095" mass="4"/>
        </body>
        <body name="left_upper_arm" pos="0 0.185 0.25">
          <!-- Three hinges lock when the arm lies along the first, so that one points where arms seldom do. -->
          <joint name="left_shoulder_swing" class="shoulder" axis="-0.5 0.866 0" range="-200 80"/>
          <joint name="left_shoulder_raise" class="shoulder" axis="0.866 0.5 0" range="-70 85"/>
          <joint name="left_shoulder_twist" class="shoulder" axis="0 0 1" range="-120 150"/>
          <geom fromto="0 0 -0.02 0 0 -0.24" size="0.042" mass="1.6"/>
          <body name="left_forearm" pos="0 0 -0.28">
            <joint name="left_elbow" class="elbow" axis="0 1 0" range="-155 0"/>
            <geom fromto="0 0 -0.02 0 0 -0.2" size="0.035" mass="1"/>
            <body name="left_hand" pos="0 0 -0.26">
              <geom class="end" type="sphere" size="0.042" mass="0.4"/>
            </body>
          </body>
        </body>
        <body name="right_upper_arm" pos="0 -0.185 0.25">
          <!-- Three hinges lock when the arm lies along the first, so that one points where arms seldom do. -->
          <joint name="right_shoulder_swing" class="shoulder" axis="0.5 0.866 0" range="-200 80"/>
          <joint name="right_shoulder_raise" class="shoulder" axis="0.866 -0.5 0" range="-85 70"/>
          <joint name="right_shoulder_twist" class="shoulder" axis="0 0 1" range="-150 120"/>
          <geom fromto="0 0 -0.02 0 0 -0.24" size="0.042" mass="1.6"/>
          <body name="right_forearm" pos="0 0 -0.28">
            <joint name="right_elbow" class="elbow" axis="0 1 0" range="-155 0"/>
            <geom fromto="0 0 -0.02 0 0 -0.2" size="0.035" mass="1"/>
            <body name="right_hand" pos="0 0 -0.26">
              <geom class="end" type="sphere" size="0.042" mass="0.4"/>
            </body>
          </body>
        </body>
      </body>
      <body name="left_thigh" pos="0 0.09 0">
        <joint name="left_hip_y" class="leg" axis="0 1 0" range="-140 55"/>
        <joint name="left_hip_x" class="leg" axis="1 0 0" range="-35 75"/>
        <joint name="left_hip_z" class="leg" axis="0 0 1" range="-65 65"/>
        <geom fromto="0 0 -0.05 0 0 -0.37" size="0.058" mass="5.5"/>
        <body name="left_shin" pos="0 0 -0.42">
          <joint name="left_knee" class="leg" axis="0 1 0" range="0 155"/>
          <geom fromto="0 0 -0.04 0 0 -0.34" size="0.046" mass="2.8"/>
          <body name="left_foot" pos="0 0 -0.41">
            <joint name="left_ankle_y" class="ankle" axis="0 1 0" range="-50 60"/>
            <joint name="left_ankle_x" class="ankle" axis="1 0 0" range="-30 30"/>
            <joint name="left_ankle_z" class="ankle" axis="0 0 1" range="-35 35"/>
            <geom class="end" type="box" pos="0.045 0 -0.03" size="0.1 0.045 0.03" mass="1"/>
          </body>
        </body>
      </body>
      <body name="right_thigh" pos="0 -0.09 0">
        <joint name="right_hip_y" class="leg" axis="0 1 0" range="-140 55"/>
        <joint name="right_hip_x" class="leg" axis="1 0 0" range="-75 35"/>
        <joint name="right_hip_z" class="leg" axis="0 0 1" range="-65 65"/>
        <geom fromto="0 0 -0.05 0 0 -0.37" size="0.058" mass="5.5"/>
        <body name="right_shin" pos="0 0 -0.42">
          <joint name="right_knee" class="leg" axis="0 1 0" range="0 155"/>
          <geom fromto="0 0 -0.04 0 0 -0.34" size="0.046" mass="2.8"/>
          <body name="right_foot" pos="0 0 -0.41">
            <joint name="right_ankle_y" class="ankle" axis="0 1 0" range="-50 60"/>
            <joint name="right_ankle_x" class="ankle" axis="1 0 0" range="-30 30"/>
            <joint name="right_ankle_z" class="ankle" axis="0 0 1" range="-35 35"/>
            <geom class="end" type="box" pos="0.045 0 -0.03" size="0.1 0.045 0.03" mass="1"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="waist_y"/>
    <motor joint="waist_x"/>
    <motor joint="waist_z"/>
    <motor joint="neck_y"/>
    <motor joint="neck_x"/>
    <motor joint="neck_z"/>
    <motor joint="left_shoulder_swing"/>
    <motor joint="left_shoulder_raise"/>
    <motor joint="left_shoulder_twist"/>
    <motor joint="left_elbow"/>
    <motor joint="right_shoulder_swing"/>
    <motor joint="right_shoulder_raise"/>
    <motor joint="right_shoulder_twist"/>
    <motor joint="right_elbow"/>
    <motor joint="left_hip_y"/>
    <motor joint="left_hip_x"/>
    <motor joint="left_hip_z"/>
    <motor joint="left_knee"/>
    <motor joint="left_ankle_y"/>
    <motor joint="left_ankle_x"/>
    <motor joint="left_ankle_z"/>
    <motor joint="right_hip_y"/>
    <motor joint="right_hip_x"/>
    <motor joint="right_hip_z"/>
    <motor joint="right_knee"/>
    <motor joint="right_ankle_y"/>
    <motor joint="right_ankle_x"/>
    <motor joint="right_ankle_z"/>
  </actuator>
</mujoco>
