// The colours of maps, which colour-blind readers can order. Python reads the value as JSON.
// Grad-CAM is viridis, which no skin resembles. Signed values are blue against, and orange for.

export default {
  "gradcam": [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]],
  "signed": [[5, 80, 170], [110, 170, 220], [245, 245, 245], [250, 170, 70], [215, 85, 0]]
};
