"""Plays policy.onnx in plain Gymnasium, with neither torch nor magail."""

import gymnasium
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("policy.onnx")
about = session.get_modelmeta().custom_metadata_map
size = int(about["memory_size"])  # 0 unless the policy has a history

env = gymnasium.make(about["env_id"])
obs, _ = env.reset(seed=0)
inputs = {"memory": np.zeros((1, size), np.float32)} if size else {}
total, over = 0.0, False
while not over:
    action, *memory = session.run(None, inputs | {"obs": obs[None].astype(np.float32)})
    inputs = {"memory": memory[0]} if size else {}
    obs, reward, terminated, truncated, _ = env.step(action[0])
    total, over = total + float(reward), terminated or truncated
print(f"return {total:.1f}")
