"""Our own W±Z → 3ℓν events: at leading order, with a shower, or with a parton's recoil."""
