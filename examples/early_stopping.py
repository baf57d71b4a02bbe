"""A small DistributedDataParallel trainer with a planted bug: each rank decides by itself when to stop early.

    firstfault verify examples/early_stopping.py --input lr=0.01..0.5 --input target=0.05..0.6 -- --dir {dir}

With --agree the ranks share their validation loss first, which mends it.
"""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def points(count, seed):
    features = torch.randn(count, 8, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(features, (features[:, 0] + features[:, 1].sin() > 0).long())


def train_epoch(model, loader, optimizer):
    model.train()
    for features, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(features), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()


@torch.no_grad()
def evaluate(model, loader):
    model.eval()
    losses = [nn.functional.cross_entropy(model(features), labels) for features, labels in loader]
    return torch.stack(losses).mean()


def save_checkpoint(folder, model, optimizer, epoch):
    if dist.get_rank() == 0:
        state = {"model": model.module.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
        torch.save(state, folder / "latest.partial")
        (folder / "latest.partial").replace(folder / "latest.pt")
    dist.barrier()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--target", type=float, default=0.2, help="stop at this validation loss")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--agree", action="store_true")
    parser.add_argument("--dir", type=Path, default=Path())
    options = parser.parse_args()

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 2))
    model = DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=options.lr, momentum=0.9)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    training, validation = points(256, seed=1), points(1024, seed=2)
    sampler = DistributedSampler(training)
    train_loader = DataLoader(training, batch_size=32, sampler=sampler)
    validation_loader = DataLoader(validation, batch_size=256, sampler=DistributedSampler(validation, shuffle=False))

    for epoch in range(options.epochs):
        sampler.set_epoch(epoch)
        train_epoch(model, train_loader, optimizer)
        schedule.step()
        loss = evaluate(model, validation_loader)
        save_checkpoint(options.dir, model, optimizer, epoch)
        if options.agree:
            dist.all_reduce(loss, op=dist.ReduceOp.MAX)
        if loss < options.target:
            break

    model.module.load_state_dict(torch.load(options.dir / "latest.pt")["model"])
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
