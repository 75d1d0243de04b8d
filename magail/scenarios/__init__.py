"""What is being trained: a Gymnasium env, a character, a robot, several agents or a crowd.

`choice.scenario_of` picks the `Scenario` once from the env. Nothing above it asks which it is.
"""
