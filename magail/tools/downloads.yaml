# What `magail data` fetches: for each collection its sources, pinned to a commit, and each file's SHA-256.

accad:
  credit: Open Motion Project, ACCAD, The Ohio State University.
  licence: CC BY 3.0, as other projects quote it. Give the credit above.
  sources:
    https://raw.githubusercontent.com/NCCA/BVH/80259392f1d49fb5037fd867b82d5a3d1268286d/bvh:
      Male1_A1_Stand.bvh: 0f820d765d21e9748accbadfdd967e13b0ce71e182d03dc3129fc4d60b9271e2
      Male1_A2_Sway.bvh: 621e81232f23337b7f5942126b3d00801b1f1cbd1dc9c3cd7b86cf1b93295df1
      Male1_A3_SwingArms.bvh: c60f4da38dfc551dfa649030547e9a2aee85324bb0beceea33d494d6c71d953c
      Male1_A4_LookAround.bvh: 0b758b20f06f9fe34e285edfb7f631913e1131941ced51e577e21a1cfc7b2d0f
      Male1_B10_WalkTurnLeft45.bvh: 6185cec7ffd99e5c1e7ab8f7a4c9bfdd2d4eb6795d86c686436ae99faf49b9aa
      Male1_B11_WalkTurnLeft135.bvh: d2b0811bd9a7aee6aeb55c8ace2ad5b11006c10c2f20dfed45e59661e76ccfaf
      Male1_B12_WalkTurnRight90.bvh: 452d8a43e8cfc14080b0195bf7eaa10b341903bed092330a0d1633c4db4e4fa3
      Male1_B13_WalkTurnRight45.bvh: 05a0f3ad47cbb40ece73e1b77873bb9297a695de5f59c6c7ed9115b558732bdf
      Male1_B14_WalkTurnRight135.bvh: b2ece2d5ea2b356d735aa93ee0663d0a67544d36fefcf4dc4a6ec28fb6b81730
      Male1_B15_WalkTurnAround.bvh: 3634f1c7a6eee0e0cfdfe9912b6ec6408188716de2e7471f6da2809312b64785
      Male1_B1_StandToWalk.bvh: 6841f6e6182068dda2df766998fbeecd6fdc441fa997531455ac8f9f3ec5e9a4
      Male1_B2_WalkToStand.bvh: 8a96ee08904cb1c97da4054d0bc08aabfd70d1cb3d4c52710241f49ef4cc84e6
      Male1_B3_Walk.bvh: 5acbd06ab7f5f0dcaa5b70c1caeba3e972e1472050ab92f9b8846ac1c8cd034e
      Male1_B6_WalkBackwards.bvh: f1503327bb4cb7d67997a4d18bb27d528eaa1eb1c4c685bc97f2b6df684f8922
      Male1_B9_WalkToTurnLeft90.bvh: 1d876747a5d8bd6498d72ddcdcc1b604cae5fe8aea3e724bbd66a653a031df65
      Male1_C01_StandToRun.bvh: fa6b27ef00d00b238300898287f7cbb559b28ec0cc94b773a51827fb728349aa
      Male1_C03_Run.bvh: 90bec698aea33584e4792d581946c1452d7cad0a29a4ee2656df0e04613bb95a
      Male1_C05_WalkToRun.bvh: 91eeb473862d4eb1fb02a545b32fac14b422bfabb56abf1d6509b2f449f01cb4
      Male1_C11_RunTurnLeft90.bvh: 6d376fb649e99ca7c19240edd41182b5d79f6e514c47eb12fe163d93aa81fcdf
      Male1_C12_RunTurnLeft45.bvh: ca392a39e1c859a596827ee5c93915e95a788083ffc1589da70e99d31ac9276b
      Male1_C14_RunTurnRight90.bvh: 61617fc4741b329b918eab61fe42d93976a95f53a994bb1da57b5c35cb159120
      Male1_C15_RunTurnRight45.bvh: c5478e7b4d94531f7d08a5b8eacfbeb5b7e012aae27692a0722dfa8a28c363b2

cmu:
  credit: mocap.cs.cmu.edu, created with funding from NSF EIA-0196217. BVH conversion by Bruce Hahne.
  licence: Free to use in research and in products, but not to resell, as other projects quote it.
  sources:
    https://raw.githubusercontent.com/jaanga/cookbook/87b8826d2367248bd7a88d083d5531017a216e97/bvh-reader/bvh-cmu-daz:
      16_15.bvh: ca786fa724b2fdeb3b2526c3860798346abd278d851a1f8c53a10cb83ad8c80a
      16_36.bvh: 75b289d88103566c5700be98894e620040033ac494100214b235da4d636b5733
    https://raw.githubusercontent.com/amireskandariii/motionedit/0f9a8ca9eb8cbe7896d7c3a34a330c2a9d4564b9/test:
      141_16.bvh: 166a094a0ae1b84e63c04b2b5a300fa98ec6ce412e776fc8238236de5e4e35b6
    https://raw.githubusercontent.com/cyun9601/CMU-MOCAP-Data/2bedcd3b002488f7053d2b8c42690beddbf6620a/data/CMU/asfamc/subjects/02:
      02.asf: c9f5ff45b4437b279f58b95dacf017afd3135373096274df69436a9354d796cf
      02_01.amc: 1503c481f4726e640c77888f0c841dd3be0694684bcd32296cf53685c6fc1492
      02_05.amc: b370aae1972be9bf73d49a6c94ca74dda01a5cb5ab2f4cce7f61d4d08ca9a611

deepmimic:
  credit: DeepMimic, by Xue Bin Peng (github.com/xbpeng/DeepMimic).
  licence: MIT
  sources:
    https://raw.githubusercontent.com/xbpeng/DeepMimic/1f915c52fcd4b95b5f5f15b759ae91bd81e9a801/data/motions:
      humanoid3d_backflip.txt: ffc5e117f69364e239eeedc86d6a30ab854500a375a1c137a405f1b7652905e6
      humanoid3d_kick.txt: 177cfb399466309ba7f4a8a987c3b6f6edde1cbe8b2d476e53dc6061ec5d4bac
      humanoid3d_punch.txt: 1ab4b654cecdb4ff3b2a4bf4086e50397bef28435bb59ab3aedd6a6bdc926fde
      humanoid3d_run.txt: 2cbe488023b243e5769299158ce7c78875ec4b701a2ffe6c0beeaf83d16ca87b
      humanoid3d_spinkick.txt: e293f84c00e5a3cefaf8e9e9952ac39cfcdc8a9d445b5c1d24c67a271c97d43c
      humanoid3d_walk.txt: 32d082c3599bc40aac50b1afa196ff1e2cf3842bb40f0541ab088845f6328a41

g1:
  credit: >-
    The G1 by Unitree Robotics. Clips from MimicKit_IsaacLab (NathanWu7), and the karate move from
    g1-moves by Experiential Technologies.
  licence: BSD 3-Clause for the robot and MimicKit's clips, and CC BY 4.0 for the karate move.
  sources:
    https://raw.githubusercontent.com/unitreerobotics/unitree_rl_gym/276801e46c5d433564f24658bac64f254b7d2d4b/resources/robots/g1_description:
      g1_29dof_rev_1_0.urdf: 824ce02c2c1e489aa8dece47a10fe02d1872289c0e6d01ba51abd291e66b7b2c
      meshes/head_link.STL: 005fb67fbd3eff94aa8bf4a6e83238174e9f91b6721f7111594322f223724411
      meshes/left_ankle_pitch_link.STL: d49e3abc6f5b12e532062cd575b87b5ef40cd2a3fc18f54a1ca5bba4f773d51d
      meshes/left_ankle_roll_link.STL: c4092af943141d4d9f74232f3cfa345afc6565f46a077793b8ae0e68b39dc33f
      meshes/left_elbow_link.STL: fa752198accd104d5c4c3a01382e45165b944fbbc5acce085059223324e5bed3
      meshes/left_hip_pitch_link.STL: 4725168105ee768ee31638ef22b53f6be2d7641bfd7cfefe803488d884776fa4
      meshes/left_hip_roll_link.STL: 91f25922ee8a7c3152790051bebad17b4d9cd243569c38fe340285ff93a97acf
      meshes/left_hip_yaw_link.STL: a16d88aa6ddac8083aa7ad55ed317bea44b1fa003d314fba88965b7ed0f3b55b
      meshes/left_knee_link.STL: 8d92b9e3d3a636761150bb8025e32514c4602b91c7028d523ee42b3e632de477
      meshes/left_rubber_hand.STL: cff2221a690fa69303f61fce68f2d155c1517b52efb6ca9262dd56e0bc6e70fe
      meshes/left_shoulder_pitch_link.STL: f0d1cfd02fcf0d42f95e678eeca33da3afbcc366ffba5c052847773ec4f31d52
      meshes/left_shoulder_roll_link.STL: fb9df21687773522598dc384f1a2945c7519f11cbc8bd372a49170316d6eee88
      meshes/left_shoulder_yaw_link.STL: 1aa97e9748e924336567992181f78c7cd0652fd52a4afcca3df6b2ef6f9e712e
      meshes/left_wrist_pitch_link.STL: b251d8e05047f695d0f536cd78c11973cfa4e78d08cfe82759336cc3471de3a9
      meshes/left_wrist_roll_link.STL: edc387c9a0ba8c2237e9b296d32531426fabeb6f53e58df45c76106bca74148c
      meshes/left_wrist_yaw_link.STL: 83f8fb3a726bf9613d65dd14f0f447cb918c3c95b3938042a0c9c09749267d3b
      meshes/logo_link.STL: 8571a0a19bc4916fa55f91449f51d5fdefd751000054865a842449429d5f155b
      meshes/pelvis.STL: 5ba6bbc888e630550140d3c26763f10206da8c8bd30ed886b8ede41c61f57a31
      meshes/pelvis_contour_link.STL: 5cc5c2c7a312329e3feeb2b03d3fc09fc29705bd01864f6767e51be959662420
      meshes/right_ankle_pitch_link.STL: 15be426539ec1be70246d4d82a168806db64a41301af8b35c197a33348c787a9
      meshes/right_ankle_roll_link.STL: 4b66222ea56653e627711b56d0a8949b4920da5df091da0ceb343f54e884e3a5
      meshes/right_elbow_link.STL: 1be925d7aa268bb8fddf5362b9173066890c7d32092c05638608126e59d1e2ab
      meshes/right_hip_pitch_link.STL: e4f3c99d7f4a7d34eadbef9461fc66e3486cb5442db1ec50c86317d459f1a9c6
      meshes/right_hip_roll_link.STL: 4c254ef66a356f492947f360dd931965477b631e3fcc841f91ccc46d945d54f6
      meshes/right_hip_yaw_link.STL: e479c2936ca2057e9eb2f7dff6c189b7419d7b8484dea0b298cbb36a2a6aa668
      meshes/right_knee_link.STL: 63c4008449c9bbe701a6e2b557b7a252e90cf3a5abcf54cee46862b9a69f8ec8
      meshes/right_rubber_hand.STL: 99533b778bca6246144fa511bb9d4e555e075c641f2a0251e04372869cd99d67
      meshes/right_shoulder_pitch_link.STL: 24cdb387e0128dfe602770a81c56cdce3a0181d34d039a11d1aaf8819b7b8c02
      meshes/right_shoulder_roll_link.STL: 962b97c48f9ce9e8399f45dd9522e0865d19aa9fd299406b2d475a8fc4a53e81
      meshes/right_shoulder_yaw_link.STL: a0b76489271da0c72461a344c9ffb0f0c6e64f019ea5014c1624886c442a2fe5
      meshes/right_wrist_pitch_link.STL: d22f8f3b3127f15a63e5be1ee273cd5075786c3142f1c3d9f76cbf43d2a26477
      meshes/right_wrist_roll_link.STL: a7ee9212ff5b94d6cb7f52bb1bbf3f352194d5b598acff74f4c77d340c5b344f
      meshes/right_wrist_yaw_link.STL: bc9dece2d12509707e0057ba2e48df8f3d56db0c79410212963a25e8a50f61a6
      meshes/torso_link_rev_1_0.STL: 11ddb46f2098efbbd8816b1d65893632d8e78be936376c7cdcd6771899ccc723
      meshes/waist_roll_link_rev_1_0.STL: b67c347a05abc3e8ddae600d98a082bee273bb39f8e651647708b0a7140a8a97
      meshes/waist_yaw_link_rev_1_0.STL: ec6db442b11f25eed898b5add07940c85d804f300de24dcbd264ccd8be7d554c
    https://raw.githubusercontent.com/NathanWu7/MimicKit_IsaacLab/c24b346a14729f55e0d4d5168313f8a7da153e24/data/motions/g1:
      g1_cartwheel.pkl: 3a5e9e71df3b2cfe3d4b90ddaca55c8cda1e7feb3942cc75ad7fa85a78a26fb8
      g1_spinkick.pkl: 79f65556ab25b72015c725a5cf13448c88273a1da2144b801adf235dc3fce6b9
      g1_walk.pkl: 0030f5ba1db9497e7c9b511c674aefb820b946416e52ba26faf4813b0e998286
    https://raw.githubusercontent.com/experientialtech/g1-moves/130ed8820800972dd1f84506f9a228e32eb3203c/karate/M_ShortMove14/training:
      M_ShortMove14.npz: 6f2f9d60c67d05d768893b64e2db185a9fae69f0721787307ce6f78187cd84e1
  # Written beside them: what a URDF does not say. The gains follow from the rotors' inertias.
  configs:
    g1.yaml:
      urdf: g1_29dof_rev_1_0.urdf
      armature:
        "*": 0.00361
        "*_hip_*": 0.010178
        "waist_yaw*": 0.010178
        "*hip_roll*": 0.025102
        "*knee*": 0.025102
        "*ankle*": 0.007219
        "waist_[rp]*": 0.007219
        "*wrist_[py]*": 0.00425
      torque: {"*ankle*": 50, "waist_[rp]*": 50, "*hip_roll*": 139}
      pose:
        "*hip_pitch*": -0.312
        "*knee*": 0.669
        "*ankle_pitch*": -0.363
        "*elbow*": 0.6
        "*shoulder_pitch*": 0.2
        "left_shoulder_roll*": 0.2
        "right_shoulder_roll*": -0.2

go2:
  credit: The Go2 by Unitree Robotics. Clips from MimicKit_IsaacLab (NathanWu7).
  licence: >-
    BSD 3-Clause for the robot. The clips seem to come from AI4Animation's dog capture, so treat them
    as CC BY-NC 4.0: not for commercial use.
  sources:
    https://raw.githubusercontent.com/unitreerobotics/unitree_rl_gym/276801e46c5d433564f24658bac64f254b7d2d4b/resources/robots/go2/urdf:
      go2.urdf: 4f306754e9b3d73930ac8362aa456eb8912f2e886665618e7eced9627c1704a4
    https://raw.githubusercontent.com/NathanWu7/MimicKit_IsaacLab/c24b346a14729f55e0d4d5168313f8a7da153e24/data/motions/go2:
      go2_run.pkl: ebe2d5271c5043f438dce0942a4005753909980e4269136c873c52bbc57d25f7
      go2_trot.pkl: 4f12a954c4fb8cbbbe102fb44a4180cb9aea62d83c40ef0090cccea855a411bd
  configs:
    go2.yaml:
      urdf: go2.urdf
      stiffness: {"*": 20, "*calf*": 40}
      damping: {"*": 1, "*calf*": 2}
      armature: {"*": 0.01, "*calf*": 0.02}
      pose: {"*thigh*": 0.9, "*calf*": -1.8}
