// The engine's stages, in the words of someone who waits for them.

const STAGES = {
  "reading the audio": "decode",
  "lining up the recorders": "align",
  "listening to the recording": "scene",
  "analysing": "stft low_band",
  "locating the sources": "cacgmm",
  "recognising the sounds": "network",
  "following the panning": "panning",
  "unmixing": "auxiva ilrma idlma duong mnmf fastmnmf permutation",
  "cancelling echoes": "polish",
  "separating the highs": "high_band",
  "following movement": "canceller full_rank far_bleed",
  "cleaning up": "projection_back consistency identity stillness withheld postfilter",
  "writing the stems": "encode",
};

/** @param {string} stage */
export const stageWords = (stage) =>
  Object.entries(STAGES).find(([, names]) => names.split(" ").includes(stage))?.[0] ??
    stage.replaceAll("_", " ");
