_target_: spinbayes.nets.periodic.Periodic
channels: 6
patch: 2
stride: 2
