source("mermod.R")

packages <- "lme4"

fit <- function(request) fit_mermod(request, lmer, glmer)
