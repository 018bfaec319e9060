"""How the site explains its metrics and its own words."""

METRICS = {
    "amca": (
        "The average mean class accuracy. After each task, the accuracies of all classes are averaged, so"
        " that a rare class counts as much as a common one. Those means are then averaged over the tasks."
    ),
    "mean_class_accuracy": ("The mean of the classes' accuracies."),
    "final_accuracy": ("The accuracy on all classes after the last task."),
    "seen_accuracy": ("The accuracy on the classes that have come so far."),
    "average_accuracy": ("The mean, over the tasks, of the accuracy on the classes that had come by then."),
    "anytime_accuracy": ("The mean of the accuracies that were measured at fixed intervals during training."),
    "forgetting": ("How far the accuracy on an earlier task's classes ended below its best, on average."),
    "micro_map": (
        "The average precision of a probe on the encoder's features, over all images and labels together."
    ),
    "linear_map": "The average precision of a linear probe, over all images and labels together.",
    "linear_accuracy": "The accuracy of a linear probe on the encoder's features.",
    "macro_map": ("The mean of the probe's average precision for each label."),
    "reconstruction_forgetting": (
        "How much the reconstruction loss on a task rose after that task, on average."
    ),
}

WORDS = {
    "±": (
        "Half of a 95% interval that covers both the seeds and the choice of evaluation samples. An "
        "interval with a star covers the seeds only, and can be much too narrow."
    ),
    "Rank": (
        "The rank among the rows that pass the filters. A row is placed only against the rows whose "
        "paired difference from it has an interval that excludes zero, so a rank can be a range. There is"
        " no correction for the number of rows. Rows with fewer than three seeds or with a failed seed "
        "are not ranked."
    ),
    "Trivial baseline, upper bound": (
        "A trivial baseline learns nothing, and an upper bound is given all the data at once. Neither is "
        "ranked."
    ),
    "Default, selected": (
        "The row has the strategy's default settings, or the ones that a search chose on held-out "
        "training data. An opened row shows the grid of that search."
    ),
    "Training, features": (
        "The time that the strategy trained, and the time of decoding and feature extraction, which is "
        "shared by all rows with that backbone. Machines with the same processor name can differ twofold."
    ),
    "Rescored, submitted, yours": (
        "A rescored row had every metric computed again from its predictions, on the machine that made this "
        "page. A submitted row was not rescored, because its data was not at hand. Your own rows are those "
        "in your results folder."
    ),
}
