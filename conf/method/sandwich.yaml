_target_: spinbayes.methods.sandwich.Sandwich
