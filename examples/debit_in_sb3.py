"""A pre-trained DEBiT encoder in unmodified RecurrentPPO: `python examples/debit_in_sb3.py logs/debit-nano_1`."""

import sys

import torch
from sb3_contrib import RecurrentPPO

from agents import DEBiTExtractor, load_encoder, make_vec_env


def main(source: str = "debit-nano", steps: int = 512, n_steps: int = 32) -> RecurrentPPO:
    encoder = load_encoder(source)  # a shipped name, a run folder, or a .pth file
    envs = make_vec_env("ImageNav-Houses-v0", 2, seed=0, scenes=[7])
    extractor = {"features_extractor_class": DEBiTExtractor, "features_extractor_kwargs": encoder | {"adapters": True}}
    model = RecurrentPPO(
        "MultiInputLstmPolicy",
        envs,
        n_steps=n_steps,
        batch_size=n_steps,
        n_epochs=2,
        policy_kwargs=extractor,
        verbose=1,
    )
    model.learn(steps)

    # `ortho_init` is on by default and re-initialises every layer that it reaches. The extractor opts out.
    weights = model.policy.features_extractor.get_submodule("binocular").state_dict()
    frozen = {name: tensor for name, tensor in encoder["weights"].items() if ".adapter." not in name}
    kept = sum(torch.equal(weights[name].cpu(), tensor) for name, tensor in frozen.items())
    print(f"With ortho_init={model.policy.ortho_init}, {kept} of {len(frozen)} pre-trained tensors are as they were.")
    return model


if __name__ == "__main__":
    main(*sys.argv[1:2])
