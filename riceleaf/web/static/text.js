// Every word on the page. To translate it, change the strings here and nothing else. Keep each {name} as it is.
export const language = "en";
export const direction = "ltr";

export const text = {
  purpose: "Photograph a sick rice leaf to learn what it most likely has.",
  take: "Take a photo",
  choose: "Choose photos",
  chooseFolder: "Choose a folder",
  startCamera: "Live camera",
  stopCamera: "Stop camera",
  drop: "You can also drop photos or a folder on this page, or paste a photo.",
  tipsHeading: "For a good photo",
  tips: [
    "Come close, so that one leaf and its spots fill the picture.",
    "Tap the leaf on the screen to bring it into focus.",
    "Use daylight, and shade the leaf from glare.",
    "Try several leaves, from different plants.",
  ],

  loading: "Getting ready…",
  downloading: "Saving the model on this device: {done} of {total} MB. This is needed only once.",
  looking: "Looking at {file}…",
  lookingAtMany: "Photo {number} of {total}: {file}",
  paused: "Photos waiting: {count}",
  slow: "This is taking longer than usual. You can wait, or stop and move closer to the Wi-Fi.",
  busy: "The server is busy. Trying again…",
  cameraStarting: "Starting the camera. If the browser asks, allow it.",
  stop: "Stop",
  retry: "Try again",

  confident: "{percent} confident. Confirm it before you treat the crop.",
  confirm: "Confirm it before you treat the crop.",
  healthy: "No known disease seen",
  healthyConfident: "{percent} confident, for this photo alone.",
  healthyHeading: "This does not prove that the crop is healthy",
  healthyLimits: [
    "An infection shows nothing in its first days.",
    "The model can miss small spots, and troubles that it was never taught, such as a lack of nutrients.",
    "One photo says nothing of the roots, the stems or the next plant. If the crop looks poor, ask an adviser.",
  ],
  // By the reason for an answer that names no disease.
  reasons: {
    low_confidence: { title: "Not sure", line: "Do not treat the crop on this answer. Take another photo, or ask an adviser." },
    nothing_found: { title: "Nothing found", line: "That does not mean that the leaf is healthy. Take another photo, closer up." },
    not_rice: { title: "This does not look like rice", line: "So there is no diagnosis. If it is rice, take another photo, closer up." },
    unlike_training: {
      title: "Unlike the photos that this model knows",
      line: "So there is no diagnosis, and any boxes may be wrong. Take a photo more like those that it was trained on.",
    },
  },
  likeliestHeading: "To tell them apart",
  likely: "{name}: {percent}",
  severity: "Symptoms cover about {percent} of the leaf in this photo.",
  lowSeverity: "Symptoms cover less than {percent} of the leaf in this photo.",
  signsHeading: "To confirm it on rice, look for",
  lookAlikesHeading: "It can be mistaken for",
  noNotes: "This page has no notes on {name}. Ask whoever made the model what to look for.",

  picture: "The photo, with a box round each find",
  count: "{count} × {name}",
  threshold: "Show boxes from a score of {score}",
  reset: "Reset",
  savePicture: "Save picture",
  saveBoxes: "Save boxes",
  saveJson: "Save JSON",

  listHeading: "Your results",
  listed: "{name}, {percent}",
  failed: "No answer",
  saveList: "Save all as CSV",
  clear: "Clear the list",
  clearQuestion: "Remove every result from this list? Your own photo files stay.",
  unsaved: "This browser could not store the list, so it will be gone when the page closes. Save it as CSV now.",

  knows: "This model knows only:",
  knowsNoMore: "Any other trouble may be taken for one of these.",
  privacy: {
    server: "Photos go only to the computer that serves this page, which does not keep them. The list stays in this browser.",
    device: "Photos never leave this device. The list stays in this browser.",
  },
  offlineReady: "Ready to work with no network. To keep it at hand, choose Install or Add to Home Screen in the browser's menu.",
  offlineInsecure: "This page will not work with no network, because it was not opened over HTTPS, or is in a private window.",
  offlineNoRoom: "This page will not work with no network, because it could not be saved here. Free some space, and load it again.",
  credit: "The notes on diseases rest mainly on the fact sheets of the International Rice Research Institute.",

  // What went wrong, and what to do next.
  failures: {
    absent: "The server does not answer. Check that riceleaf serve is still running and that you are on its network, then try again.",
    timeout: "The server took too long. Check the network, then try again.",
    overloaded: "The server is still busy with other people's photos. Wait a minute, then try again.",
    server: "The server failed on this photo. Try again. If it fails again, read the message in the window where riceleaf serve runs.",
    unreadable: "This file could not be read as a photo. Take the photo again, or save it as JPEG and choose that.",
    tooLarge: "This file is larger than {megabytes} MB. Save a smaller copy as JPEG, and choose that.",
    noPhotos: "There are no photos in that folder. Choose the folder that holds the photos themselves.",
    unreadableFolder: "That folder could not be read. Use Choose a folder instead.",
    leftOut: "Files left out because they are not photos: {count}.",
    download: "The model could not be downloaded. Connect to a network, then try again.",
    engine: "The model could not run on this device. Close other tabs and try again. If that fails, update the browser.",
    unexpected: "Something went wrong on this page. Try again. If that fails, load the page again: your results are kept.",
    cameraRefused: "The camera is not allowed here. Allow it in this site's settings, beside the address, or choose a photo instead.",
    cameraMissing: "No camera was found. Connect one, or choose a photo instead.",
    cameraInUse: "The camera would not start. Close other apps that use it and try again, or choose a photo instead.",
    cameraInsecure: "Browsers allow the live camera only over HTTPS. Take or choose a photo instead.",
    cameraEnded: "The camera has stopped. Check that it is connected and allowed, then try again.",
  },
};

// By the model's name for the class. Add an entry to describe a class of your own.
export const diseases = {
  healthy: { name: "Healthy" },
  bacterial_blight: {
    name: "Bacterial blight",
    cause: "Caused by the bacterium Xanthomonas oryzae pv. oryzae.",
    signs: [
      "Long wet-looking or yellow stripes with wavy edges, which run from the leaf's tip towards its base and fade to grey-white.",
      "Milky drops on fresh stripes at dawn, which dry into small yellow beads.",
      "In seedlings, leaves that roll up, turn the colour of straw and wilt.",
    ],
    lookAlikes: [
      "Bacterial leaf streak: its lines are thin and straight, and let light through.",
      "Leaf scald: its patches have light and dark bands.",
      "Stem borer, in seedlings: those pull up easily, and give no yellow slime when squeezed.",
    ],
  },
  bacterial_streak: {
    name: "Bacterial leaf streak",
    cause: "Caused by the bacterium Xanthomonas oryzae pv. oryzicola.",
    signs: [
      "Thin lines between the veins, dark green and wet at first, then yellow-grey or brown.",
      "Light shining through the lines when you hold the leaf up to the sun.",
      "Tiny yellow beads on them. A cut piece clouds a glass of water in about five minutes.",
    ],
    lookAlikes: [
      "Narrow brown spot: its lines let no light through.",
      "Bacterial blight: its stripes are wider, with wavy edges. Early on, only a laboratory can tell them apart.",
    ],
  },
  blast: {
    name: "Leaf blast",
    cause: "Caused by the fungus Magnaporthe oryzae.",
    signs: [
      "Spots shaped like an eye or a diamond: widest in the middle, with two pointed ends.",
      "A pale grey centre inside a red-brown rim. New spots are grey-green, with a dark green rim.",
      "Spots that join and kill the leaf, or rot where the blade meets the sheath.",
    ],
    lookAlikes: ["Brown spot: its spots are rounder and browner, often with a yellow ring."],
  },
  brown_spot: {
    name: "Brown spot",
    cause: "Caused by a fungus, most often on poor or unflooded soil.",
    signs: [
      "Many round or oval spots, from a pinhead to 14 mm long.",
      "Small ones dark brown all over. Larger ones with a tan or grey centre, a reddish rim and often a yellow ring.",
      "Dark spots on the husks too.",
    ],
    lookAlikes: [
      "Leaf blast: its spots are longer, with pointed ends.",
      "Narrow brown spot: its marks are short lines along the veins.",
    ],
  },
  false_smut: {
    name: "False smut",
    cause: "Caused by the fungus Ustilaginoidea virens.",
    signs: [
      "A few grains of a panicle turned into velvety balls, larger than a grain.",
      "Balls that start orange and ripen to greenish black.",
      "Empty grains beside them.",
    ],
    lookAlikes: ["Grains stained by brown spot or panicle blight: those keep their shape, and grow no ball."],
  },
  hispa: {
    name: "Rice hispa",
    cause: "Damage by a beetle, Dicladispa armigera, and its grubs.",
    signs: [
      "White lines along the leaf, where its green surface has been scraped off.",
      "White blotches where grubs tunnel inside the leaf.",
      "The beetle itself: small, blue-black and spiny.",
    ],
    lookAlikes: [
      "Flea beetles: they leave similar marks, so look for the spiny beetle.",
      "Leaffolder: its white streaks are in leaves that are folded and tied with silk.",
    ],
  },
  leaf_scald: {
    name: "Leaf scald",
    cause: "Caused by the fungus Microdochium oryzae.",
    signs: [
      "Patches 1 to 5 cm long that start at the tip or the edge of a grown leaf.",
      "Bands of tan and dark brown in each patch, which fade as it ages.",
      "Patches that join and dry, as if hot water had been poured on the leaf.",
    ],
    lookAlikes: ["Bacterial blight: its stripes have no bands, and may carry milky drops at dawn."],
  },
  narrow_brown_spot: {
    name: "Narrow brown spot",
    cause: "Caused by the fungus Cercospora janseana, often where the soil lacks potassium.",
    signs: [
      "Short brown lines along the veins, 2 to 10 mm long and about 1 mm wide.",
      "Many more of them as the crop ripens, on sheaths and husks too.",
    ],
    lookAlikes: [
      "Bacterial leaf streak: its lines let light through.",
      "Brown spot: its spots are round or oval.",
    ],
  },
  neck_blast: {
    name: "Neck blast",
    cause: "Caused by the fungus of leaf blast, Magnaporthe oryzae.",
    signs: [
      "A brown or black band round the stem just under the panicle, where it often snaps.",
      "A white panicle with few grains or none.",
      "Spots of leaf blast in the same field.",
    ],
    lookAlikes: [
      "Stem borer: it also leaves white panicles. Split the stem, and look for its caterpillar.",
      "Bacterial panicle blight: the stem under the panicle stays green.",
    ],
  },
  panicle_blight: {
    name: "Bacterial panicle blight",
    cause: "Caused mainly by the bacterium Burkholderia glumae.",
    signs: [
      "Straw-coloured panicles that stand upright, since their grains are empty.",
      "Husks that are brown at the base, with a reddish line across them.",
      "A stem and branches that are still green.",
    ],
    lookAlikes: [
      "Neck blast: the stem under the panicle is dark, and often broken.",
      "Stem borer: the whole panicle is white, and the stem is tunnelled.",
    ],
  },
  sheath_blight: {
    name: "Sheath blight",
    cause: "Caused by the fungus Rhizoctonia solani.",
    signs: [
      "Oval grey-green patches, 1 to 3 cm long, on the sheaths just above the water or the soil.",
      "Older patches uneven and grey-white with a brown rim, climbing to the leaves.",
      "Small white or brown lumps of fungus on the patches, which drop off at a touch.",
    ],
    lookAlikes: [
      "Stem rot: its lumps of fungus are inside the stem, and the plants fall over.",
      "Stem borer: split the stem, and look for its caterpillar.",
    ],
  },
  tungro: {
    name: "Tungro",
    cause: "Caused by two viruses that leafhoppers carry.",
    signs: [
      "Leaves that turn yellow or orange from the tip down, sometimes mottled or with rusty specks.",
      "Short plants with few tillers, in patches of the field.",
      "Green leafhoppers on the crop.",
    ],
    lookAlikes: [
      "A lack of nitrogen, potassium, zinc or water: these also yellow and stunt rice. Tungro is patchier and more orange, but only a laboratory test is certain.",
    ],
  },
};
