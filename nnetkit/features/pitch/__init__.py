"""Kaldi's pitch features (Ghahremani and others, ICASSP 2014).

    samples -> low-pass filter, at 4 kHz -> NCCF at each lag -> best path of lags    `tracking`
            -> voicing, normalized log pitch and its delta                           `processing`

The NCCF is the normalized cross-correlation function: how much a frame resembles the signal one
lag later. `stream` joins the steps, for whole recordings and for live audio.
"""
