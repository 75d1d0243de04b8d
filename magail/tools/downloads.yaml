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
