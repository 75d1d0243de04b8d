version: 1
mjcf: ../../../envs/assets/character.xml
stiffness: {"neck*": 90}
ground_links: ["*foot", "*hand"]
physics_rate: 150
