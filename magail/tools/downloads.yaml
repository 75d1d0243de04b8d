# What `magail data` fetches: for each collection its sources, pinned to a commit, and each file's SHA-256.
# The files of a `flat` one are saved side by side, and not in the folders that their source has.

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

# The same person's other clips, without the five in which he lies or crawls.
accad-more:
  credit: Open Motion Project, ACCAD, The Ohio State University.
  licence: CC BY 3.0, as other projects quote it. Give the credit above.
  sources:
    https://raw.githubusercontent.com/NCCA/BVH/80259392f1d49fb5037fd867b82d5a3d1268286d/bvh:
      Male1_A13_Skipping.bvh: 8066e4cedb1002f1045dd3ad6d4aeacbc3361240f792b7c54cf83e3d5b45d554
      Male1_A14_StandToSkip.bvh: 1ced4398d8dc947aae2174c904cc2568369a4b4dce5f419b652b495b581af292
      Male1_A15_SkipToStand_Take_001.bvh: caf16d04c0eb13abf70360c573c6280a89860b7b9facebf8e2ab7a66c2aec935
      Male1_A5_PickUpBox.bvh: 7df4b39eef1e003a85c2cca2cbb3fe9c508af31e22d59bb3fafee6b8b4f3764c
      Male1_A6_LiftBox.bvh: b2383fb417ab80b3752cdc392181d6205771f068b0938ba56638c05b348efa4b
      Male1_A7_Crouch.bvh: f0e269e53fb931394f915b4c555f0695bc708aada4aebfb7794181b250f9490f
      Male1_B16_WalkTrunChange.bvh: 50649e1ebb3db4b42a88cf28da0aca68fe246601272eff6f48a84ff59666d51b
      Male1_B17_Walk2Hop2Walk.bvh: 32782470cc24c2c6b50102d3ef141ce4d476f8e50dd7c3a05627a4a92b15700d
      Male1_B18_Walk2Leap2Walk.bvh: 1b9f29cf341ce65c444d63af6e68d3f267793596d2e636a4322d5345371d71ce
      Male1_B19_WalkToPickUpBox_Working.bvh: 19e879741ea853031f4bcb5d1a6ed57e2c942fc3bd62bb984a97f97c59b27d50
      Male1_B20_WalkWithBox.bvh: 4a1374b550f290eec620ed43a0cf2f03a44c6c39f1eb080377edb331e790d2fb
      Male1_B21_PutDownBoxToWalk.bvh: 329d60481270d73b7aeefaa82542e55cfd333e7c13bb5880f5f82148cf692fcb
      Male1_B22_SideStepLeft.bvh: 40a0515afe63d89e13af6a9be022765cc711f81edc831b0cffa68cf4fcf8c8f1
      Male1_B23_SideStepRight.bvh: cbf9ecdfc4728c1051ce3ac7b0b659af8bd530b003af21414c1dcbd33876bbb3
      Male1_B24_WalkToCrouch.bvh: 0970dfdcb13de7fb621ab06fbd9b55057a292b5c183d40176a7b9b0895aff204
      Male1_B25_CrouchToWalk.bvh: 2a8fe466e0fead2f2d5464ad20bf3b18444b3515c2f0fc1edb24e52330d8e530
      Male1_B26_WalkToSkip.bvh: 0ebbb7367ad2ac259df7980fad08cdfa811d2072c72228f9f263ffb3c1b01eb8
      Male1_B27_SkipToWalk.bvh: 844fb3ed65fe3459e890116005ee78bdedbf5939f9726f142ca8a63aea1819d0
      Male1_B4_StandToWalkBack.bvh: 85915b6ba70051acc71de9a21a0cd1672a22dcd2ea8113f423c7e869e83bbacf
      Male1_B5_WalkBackToStand.bvh: 1a01ea5f34de7dcb03f1df2768b069b6b52bb76f7983640d3ba5b1b11786da64
      Male1_B7_WalkBackTurnForward.bvh: a63409528636d48ebf0968640b60113aaab25c69322e7760a220ad513f4346e0
      Male1_B8_WalkBackToForward.bvh: 4921916e7c92c22c7ba4986418df59c735a3b4852350777111d86f7908a3eb72
      Male1_C02_RunToStand.bvh: 0ad2dbdfa9753f4d57a3eae73ca3592111df040dd124c2d47822bcd54a5c86a9
      Male1_C04_RunToWalk.bvh: fc7fa1631e97771c33e4f245a0c6c3485b041df50cdd089999ab893b7a9c8040
      Male1_C06_StandToRunBack.bvh: 586ae7d4c7ceeecc5a0830cd62bde802a71a8c4678474ee746ceb7fac0cced23
      Male1_C07_RunBack.bvh: 2acfe7c5997985404b8b4cf43db08fdf253202361131f2a0a9fe1d0dd328df90
      Male1_C08_RunBackToStand.bvh: e64218050c9bafaf664bc1ad4a495885ef5b6c7c5faee4e8bc44556de7b0f21e
      Male1_C09_RunBackTurnRunForward.bvh: 7160781e04ebb247982ac33544173de778cc61ed4526dec0000c3039896b206c
      Male1_C10_RunBackStopRunForward.bvh: 5de155cf9bfea9b419315ec3763e58d3a76b8c8c311e2ac451c66c5200d98967
      Male1_C13_RunTurnLeft135.bvh: 7225905a686f8834cc1cf1d5b035de2998c80ae36d1ecf1dafcc9e67e580717e
      Male1_C16_RunTurnRight135.bvh: 949792c1a13247abf92d455bfea77ccdb73cd19367d954aa11564bb9d8d9ecd2
      Male1_C17_RunTurnAround.bvh: 0bd09c31d909c2c2887adaf14890ecff1706f02feaae8b351191b476edf00fd8
      Male1_C18_RunTurnChangeDirection.bvh: 489f1f8ff06206c2ec77f8962a2b96a9e84c445fd7ff80c9b68c30a3fbfdfcff
      Male1_C19_Run2Hop2Walk.bvh: 4d96ed0fccfe9671a892a4593cc9ba787208620a3b04d79731f82d17c27d5d2d
      Male1_C20_Run2Jump2Walk.bvh: 8c5c81c1bd1d78f0e0a34907e9e9a84b9f296c55a698fd619f006ca41ff8ef44
      Male1_C21_RunToPickupBox.bvh: 041d39838566222ab6ed7d86605db8e1b52ea10364067113014a2be0d535208e
      Male1_C22_RunWithBox.bvh: 6bf3509f59d9c89ecefd9219886f94fa4bae582b174156ea12d97b41493abeeb
      Male1_C23_PutDownBoxToRun.bvh: 9f1b3f0729605a3380320b8788ee88be2b0e54c95c568484a181417d410a9b3d
      Male1_C24_QuickSideStepLeft.bvh: 3c2735262b071ce3008b31b488f57a3ba7a51fdec965fd0a9fb590137cf135c9
      Male1_C25_QuickSideStepRight.bvh: 362e141b331266061937c4ef342abe55a40974931a4ecec521e2bb6c1fef9f75
      Male1_C26_RunToCrouch.bvh: 2ea5561ea95de3bad834f9e91e095ff37fcc9e14f53208737f1d11a0f1f2998e
      Male1_C27_CrouchToRun.bvh: 607b398e7a8a2d541dc05af392a3fe9d3f17630c7367a137910a2e83664a7f4b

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

# Dances and karate for the G1, at 60 frames a second. weights/g1_tracker.pth was trained on these.
g1-moves:
  credit: g1-moves, by Experiential Technologies.
  licence: CC BY 4.0
  flat: true
  sources:
    https://raw.githubusercontent.com/experientialtech/g1-moves/130ed8820800972dd1f84506f9a228e32eb3203c:
      karate/B_AttackKarate/retarget/B_AttackKarate.csv: 2cbaeb3ce0785068c7150a9a95d6b8efa3876e0c58154385708e1c94259ac535
      karate/B_BowKarate/retarget/B_BowKarate.csv: aa7a90520b251c7071c74e26630847b051a3447d61da073421a9831b90968534
      karate/B_ChopsKarate/retarget/B_ChopsKarate.csv: ca2db632573b33f6524ee6d46d29a12e87e99fb23733d92e473e015cb2a0257f
      dance/B_DadDance/retarget/B_DadDance.csv: 70e55eeca24a401147019bbed06171b242b20fb5c7790db1d2d0efd61447c343
      bonus/B_Fence1/retarget/B_Fence1.csv: ff2c752598fae9175db6f42524208d1b76c94eec1b7378b5272332b50aa1e537
      karate/B_ForwardKarate/retarget/B_ForwardKarate.csv: 688625284a08102fb5937e2c7230b87c24a0fd1e119cbaf98f58848af7e427e3
      bonus/B_HandsChop/retarget/B_HandsChop.csv: 9947a26dc91a7844d11ed9bda92b2e7478404add24c11a9be5a71975749f93bd
      bonus/B_HandsUp/retarget/B_HandsUp.csv: 82f19171cc007275768543bed055f20d7bacff7b13dc46cdb4ebbf3173a530bc
      dance/B_LongDance/retarget/B_LongDance.csv: 20bece42937c0f8f4a7ecf32d2f1fb761fedbfc19fca738d25200ec922f67fe1
      dance/B_SpiralDance/retarget/B_SpiralDance.csv: 93e306366b181309cc343cc87840a66fe0aa6519a9cde623ad893bf3f8030d4c
      dance/B_StretchDance/retarget/B_StretchDance.csv: 59ecf24931fdc1a704e7532d40ef89ccb31b5155fab95fa2ba469fd8f297161f
      dance/B_WiggleDance/retarget/B_WiggleDance.csv: 8067a0004b848710fdf7463147a65853fd400bb14d289a3f24167e7d2ad92605
      dance/J_Dance0_StepTouch/retarget/J_Dance0_StepTouch.csv: d821d4ce0623242965c1f153fc8f8e0fb306294d1c084535ef27d9a3d36322a0
      dance/J_Dance11_Gnarly/retarget/J_Dance11_Gnarly.csv: 0e9896d5780d98d664996613fede55ee3f64efa3b6c9621312775ceed485121f
      dance/J_Dance12_LushLife/retarget/J_Dance12_LushLife.csv: f8a6fdcef4a79b776d9124af0726b18729e2f91e9a96bffc0e13c463b44a8633
      dance/J_Dance19_LetsGO/retarget/J_Dance19_LetsGO.csv: 289cec5195e37d6ba7b931b2baf31da6ffd0317f448444be44949f4b11c184c8
      dance/J_Dance1_Modern/retarget/J_Dance1_Modern.csv: 4d4d9b60079f33c2dc67c1cdd4f6e8039e52ffa039c5118712736a6f1fe6186f
      dance/J_Dance20_DWG/retarget/J_Dance20_DWG.csv: 0bfa848c6c4993878d661dc158142996c4ca8861e71bb53dc945461a06c968b4
      dance/J_Dance21_Blunt/retarget/J_Dance21_Blunt.csv: 77943dc9de6e08e40bfbcac423d8f1f48e08c1d6df6f827ffbd3ba07cd9af1f0
      dance/J_Dance22_Thrilling/retarget/J_Dance22_Thrilling.csv: 6d8417735a1cdbb89cf411c5ebf40b98679a0804a8c010a7a6f251a3203e4f03
      dance/J_Dance23_MidnightSun/retarget/J_Dance23_MidnightSun.csv: 96c7f63579d957d3d2b284a674431ded87d8e0fbe7002c0b30f8c8c8d70899d6
      dance/J_Dance4_Broadway/retarget/J_Dance4_Broadway.csv: 40ca520432bfbd105a01d73f251cfbfa0538f8eacdfdd4176d8b0ae474d32d7d
      dance/J_Dance5_Hype/retarget/J_Dance5_Hype.csv: a9e247a10b7c7e6ab20ff8d46a821931f2a843f73589c4abdc389b9dd6b455d8
      dance/J_Dance6_Sassy/retarget/J_Dance6_Sassy.csv: 5ae25bf1fecc4ee62ca3bc1db38abe1f52b772fc35ea05ee1f89b0daf7297c13
      dance/J_Dance7_Party/retarget/J_Dance7_Party.csv: 6825a4e764b544bf7884050d34cc65e0f6fe1606a8884c3955ca493836f90e79
      dance/J_Dance8_WestCoast/retarget/J_Dance8_WestCoast.csv: a7cac4e742fefebebcd09156961b3e16bf459e602ea148557991d93fabdd8de6
      dance/J_Dance9_PeaceMaker/retarget/J_Dance9_PeaceMaker.csv: ba8bd7b85000c7b98e4ae0188640c9d6d88fb5c2ac47434486db33ffb1863367
      dance/J_ShortDance15_Nineties/retarget/J_ShortDance15_Nineties.csv: 294707220f81241671dfbaf59c50b1c0fb9e63dd6fbcfae4a805ac424cf3e5ed
      karate/M_Move1/retarget/M_Move1.csv: fd59938d1f977ba705ca6d610f97c37654f7795366051f81315f212f60a0f3a4
      karate/M_Move10/retarget/M_Move10.csv: fdf354ffa0f89f5d42dd73353d0c08742fe8d1d585a846f1c36b5fe86587dc9c
      karate/M_Move17/retarget/M_Move17.csv: 2a56d6829ea649603c2d1aac84e71c9062dc5c2017d3db764e50e8a1d8089dcc
      karate/M_Move18/retarget/M_Move18.csv: 4ce8cea1d9b8c077cdf37a98018e1d8e58f64ff44736b1c0f9b3729c2f5a8829
      karate/M_Move2/retarget/M_Move2.csv: d884982ab28bc627b0bc4134b34b4ce8ea73a257998372226c664187b2e326ba
      karate/M_Move3/retarget/M_Move3.csv: 33aacb904784e8b4defb455e02eac81c51226a4e02e8e8a73579d7a085e600d7
      karate/M_Move4/retarget/M_Move4.csv: 26aff2ef073d374307847b0c1bce6877906f09d964c181525b7758180520c7a3
      karate/M_Move5/retarget/M_Move5.csv: 1b5715d12357e15f87d0dfa9d1b3d2da10a779576545b9690e1e839c3739f801
      karate/M_Move6/retarget/M_Move6.csv: abc546f27beb4cf1e9feb251dd786b1e9ea85e24680b0d67eba735d9ca2369ca
      karate/M_Move7/retarget/M_Move7.csv: c22de31fc59b4417a7d8dabebd6022450c4323035ae2cbfd81a0c4f3fc86137b
      karate/M_Move9/retarget/M_Move9.csv: 7f78c7b28024b1fbe3d872dc2829287f6944861575683be84c6dadf654e0761c
      karate/M_ShortMove14/retarget/M_ShortMove14.csv: d617d1b2f946864baf2c3dd31ae8eff08eddae9311ac935d74f19a1ae0f6859f
      karate/M_ShortMove15/retarget/M_ShortMove15.csv: 05c863e627f20c5321b2f82431efcbdd0ffd1df63336155f67d003886458c7d4
      karate/M_ShortMove16/retarget/M_ShortMove16.csv: b1ebccb8235c290be787d58d5cb67073530ac2c619c583e90355939e2fe13e3b

# And never on these.
g1-moves-test:
  credit: g1-moves, by Experiential Technologies.
  licence: CC BY 4.0
  flat: true
  sources:
    https://raw.githubusercontent.com/experientialtech/g1-moves/130ed8820800972dd1f84506f9a228e32eb3203c:
      karate/B_CrazyChopsKarate/retarget/B_CrazyChopsKarate.csv: 2af1f05b1b655a91b514d5dadf43a2111cc5b442be4fecee154dfdce0293e313
      karate/B_LongKarate/retarget/B_LongKarate.csv: 98820ca4f983f3c6e4a264da987cf8c9854b814d315f9723a664199fdb2d31d4
      dance/J_Dance18_TikTok/retarget/J_Dance18_TikTok.csv: f212906a16173d3cfae26d59ae8ca00963c356d87e23912dfd96359c5c0aa911
      dance/J_Dance2_Salsa/retarget/J_Dance2_Salsa.csv: 6e4f2c697288b8680438493cdc7f10b96b24a646df46c81defd4803f094b9913
      dance/J_ShortDance13_SingleLadies/retarget/J_ShortDance13_SingleLadies.csv: b02d4b6b65acb874c77e1f936ec0e9fbba2a5140c00dccdb7cd46e7d6a815368
      karate/M_Move20/retarget/M_Move20.csv: aadbeb43415c52657fc0341d8c8ee8b4f2f93d1d5f0b569a53b7bd408e1f94c8
      karate/M_ShortMove12/retarget/M_ShortMove12.csv: 222dcad58e4ec102382496490f4846fc9a8220dbf82021a0f3efc05bd20fb528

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
