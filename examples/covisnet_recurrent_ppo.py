"""A pre-trained CoViS-Net in unmodified RecurrentPPO, on Formation: `python examples/covisnet_recurrent_ppo.py`."""

import sys

import torch
from sb3_contrib import RecurrentPPO

from agents import CoViSNetExtractor, load_encoder, make_vec_env


def main(source: str = "covisnet-nano", steps: int = 512, n_steps: int = 32) -> RecurrentPPO:
    encoder = load_encoder(source)  # a shipped name or a run folder
    envs = make_vec_env("Formation-Houses-v0", 1, seed=0, scenes=[7])  # one team: its two followers share the policy
    model = RecurrentPPO(
        "MultiInputLstmPolicy",
        envs,
        n_steps=n_steps,
        batch_size=n_steps,
        n_epochs=2,
        policy_kwargs={"features_extractor_class": CoViSNetExtractor, "features_extractor_kwargs": encoder},
        verbose=1,
    )
    model.learn(steps)

    # `ortho_init` is on by default and re-initialises every layer that it reaches. The extractor opts out.
    before, after = encoder["weights"], model.policy.features_extractor.get_submodule("binocular").state_dict()
    kept = sum(torch.equal(after[name].cpu(), tensor) for name, tensor in before.items())
    print(f"With ortho_init={model.policy.ortho_init}, {kept} of {len(before)} pre-trained tensors are as they were.")
    return model


if __name__ == "__main__":
    main(*sys.argv[1:2])
