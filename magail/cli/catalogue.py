"""The commands, each with what its `--help` shows first. `arguments.py` declares their flags."""

from magail.cli.help import Command

COMMANDS = {
    "train": Command(
        summary="Train a policy to imitate demonstrations or motion clips.",
        usage="[OPTIONS]",
        examples=(
            "--env Humanoid --expert buffers/expert.pth --out runs/first",
            "--env Hopper --expert my_demos.pkl --task-weight 0 --dry-run",
            "--env HumanoidDirection --algo amp --expert my_clips/",
            "--out runs/first --resume --steps 5M",
        ),
        common="env expert algo body steps minutes task_weight seed out resume config dry_run",
    ),
    "eval": Command(
        summary="Score a trained model, and show it in a video or a window.",
        usage="--model FILE [OPTIONS]",
        examples=(
            "--model weights/model.pth --video run.mp4",
            "--model weights/model.pth --view",
            "--model runs/first --episodes 100 --json",
            "--model runs/first --robustness",
            "--model kick.onnx --body robot.xml --stand",
        ),
        common="model episodes seed video view env expert robustness sample json",
    ),
    "inspect": Command(
        summary="Say what a data file holds, and whether it fits an env.",
        usage="FILE [OPTIONS]",
        examples=("my_demos.pkl --env Hopper", "my_clip.bvh"),
        common="file env body mapping clip_fps json",
    ),
    "collect": Command(
        summary="Record a model's episodes as demonstrations or an animation.",
        usage="--model FILE --out FILE [OPTIONS]",
        examples=(
            "--model weights/model.pth --episodes 10 --out demos.pth",
            "--model weights/character_walk.pth --out walk.glb",
            "--model runs/walk --skeleton my_clip.bvh --out simulated.bvh",
        ),
        common="model out skeleton episodes seed min_return sample env",
    ),
    "retarget": Command(
        summary="Put motion clips onto another body, as clips or an animation.",
        usage="FILE ... --out PATH [OPTIONS]",
        examples=(
            "my_clip.bvh --out clip.npz --video side_by_side.mp4",
            "my_clips/ --env my_robot.xml --out robot_clips/",
        ),
        common="files out env skeleton video mapping clip_fps skip_bad",
    ),
    "export": Command(
        summary="Write a model's policy as one ONNX file.",
        usage="--model FILE [OPTIONS]",
        examples=(
            "--model weights/model.pth --out policy.onnx",
            "--model runs/kick --controller unitree --out kick",
            "--model runs/kick --out robot.xml",
        ),
        common="model out controller clip env algo",
    ),
    "sweep": Command(
        summary="Train every combination of several options, and compare them.",
        usage="--OPTION VALUE ... [OPTIONS]",
        examples=(
            "--env Humanoid --seed 0 1 2 --out runs/seeds",
            "--env Hopper Ant --algo magail gail --expert 'demos/{env}.pkl'",
            "--lr-disc 1e-4 1e-3 --hidden 64,64 128,128 --dry-run",
        ),
        common="env expert algo seed steps out config jobs episodes dry_run",
    ),
    "report": Command(
        summary="Write one HTML page and tables that compare runs.",
        usage="RUN_DIR ... [OPTIONS]",
        examples=("runs/first", "runs/seeds --out seeds.html --csv --latex --no-video"),
        common="runs out csv markdown latex episodes video robustness",
    ),
    "data": Command(
        summary="Download public motion capture clips and robots.",
        usage="NAME [OPTIONS]",
        examples=("cmu", "g1 --out robots/g1"),
        common="name out base_url",
    ),
}
