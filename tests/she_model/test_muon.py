import torch

from she_model.training.muon import Muon

SHAPES = [(12, 20), (20, 12), (16, 16), (12, 20)]


def matrices(seed):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator) for shape in SHAPES]


def step(optimizer, parameters, seed):
    for parameter, gradient in zip(parameters, matrices(seed), strict=True):
        parameter.grad = gradient
    for group in optimizer.param_groups:
        group["lr"] = 0.01
    optimizer.step()


def test_it_moves_matrices_as_torchs_own_does():
    ours, theirs = ([torch.nn.Parameter(matrix) for matrix in matrices(0)] for _ in range(2))
    batched = Muon(ours, 0.3, torch.bfloat16)
    plain = torch.optim.Muon(theirs, weight_decay=0.3, adjust_lr_fn="match_rms_adamw")
    for seed in range(1, 5):
        step(batched, ours, seed)
        step(plain, theirs, seed)
    for start, left, right in zip(matrices(0), ours, theirs, strict=True):
        assert (left - right).norm() < 0.03 * (right - start).norm()


def test_a_step_that_is_skipped_leaves_no_trace():
    disturbed, calm = ([torch.nn.Parameter(matrix) for matrix in matrices(0)] for _ in range(2))
    first, second = (Muon(each, 0.3, torch.float32) for each in (disturbed, calm))
    step(first, disturbed, 1)
    first.grad_scale, first.found_inf = torch.tensor(torch.nan), torch.ones(())
    step(first, disturbed, 9)
    first.grad_scale, first.found_inf = torch.ones(()), torch.zeros(())
    step(first, disturbed, 2)
    for seed in (1, 2):
        step(second, calm, seed)
    assert all(map(torch.equal, disturbed, calm))
