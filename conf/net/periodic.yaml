_target_: spinbayes.nets.periodic.Periodic
channels: 8
patch: 4
stride: 2
