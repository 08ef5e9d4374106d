# Writes the R files that test_table.py reads. Each of the last five rows lacks one value.
doses <- data.frame(
  y = c(0:5, NA, 1L, 1L, 1L, 1L),
  dose = factor(c(rep(c("high", "none", "low"), 2), "low", NA, "low", "low", "low"), c("none", "low", "high")),
  site = c(rep(c("None", "\u00c5re"), 4), NA, "None", "None"),
  seen = c(TRUE, TRUE, FALSE, TRUE, FALSE, FALSE, TRUE, TRUE, TRUE, NA, TRUE),
  x = c(0.5, 1, 3, 2, 8, 4, 1, 1, 1, 1, NA),
  stage = ordered(rep(c("egg", "adult"), length.out = 11), c("egg", "adult")),
  day = as.Date("2020-05-01") + 0:10,
  stamp = as.POSIXct("2020-05-01 12:00", tz = "UTC") + 0:10
)
doses$scaled <- scale(doses$x)
counts <- matrix(1:22, 11, dimnames = list(NULL, c("robin", "wren")))
remark <- "not a table"
model <- lm(y ~ dose, doses)
# bit64 keeps each integer in the bits of a double: 900123456789012001, 900123456789012002 and NA.
bytes <- function(hex) as.raw(strtoi(substring(hex, seq(1, 15, 2), seq(2, 16, 2)), 16))
kinds <- data.frame(
  y = 1:3,
  day = as.Date(c("2020-05-01", NA, "1960-02-29")),
  stamp = as.POSIXct(c("2020-05-01 23:30", NA, "2020-12-01 06:00"), tz = "America/Lima"),
  sex = addNA(factor(c("m", NA, "f"), c("m", "f")))
)
tags <- unlist(lapply(c("0c7de183cfe7de21", "0c7de183cfe7de22", "8000000000000000"), bytes))
kinds$tag <- structure(readBin(tags, "double", 3, endian = "big"), class = "integer64")
saveRDS(kinds, "kinds.rds")
saveRDS(structure(doses, class = c("tbl_df", "tbl", "data.frame")), "doses.rds")
save(doses, counts, remark, model, file = "doses.RData")
