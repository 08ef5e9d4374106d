# The powers that test_power.py holds ours to. Run with Rscript; it takes some minutes.
set.seed(1)
treatment <- rep(0:1, 10)
p <- replicate(10000, coef(summary(glm(rpois(20, 4 * 1.5^treatment) ~ treatment, poisson)))[2, 4])
cat("poisson, 20 plots:", mean(p < 0.05), "of", length(p), "\n")

d <- data.frame(plot = factor(rep(1:24, each = 5)), treatment = rep(0:1, each = 5, times = 12))
t <- replicate(1000, {
  d$y <- rnbinom(120, size = 5, mu = 10 * 1.5^d$treatment * exp(rnorm(24, 0, 0.4))[d$plot])
  fit <- glmmTMB::glmmTMB(y ~ treatment + (1 | plot), d, family = glmmTMB::nbinom2, REML = TRUE)
  coef(summary(fit))$cond[2, 3]
})
cat("nbinom2, 24 plots, REML with t on 22 df:", mean(abs(t) > qt(0.975, 22)), "of", length(t), "\n")
