"""`riceleaf export --to web`: the page as a site that diagnoses on the device, with no network."""
